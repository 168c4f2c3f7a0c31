#include "cuda/nvrtc.hpp"

#include <algorithm>
#include <iterator>
#include <memory>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "cuda/library.hpp"
#include "platform/exit.hpp"
#include "platform/paths.hpp"

namespace kiln::cuda {
namespace {

Library open_nvrtc_library(const std::filesystem::path& file) {
  return {Library::Kind::compiler, file, "is not NVRTC", "Reinstall NVRTC, or set KILN_NVRTC to another one"};
}

void check(const NvrtcFunctions& nvrtc, nvrtcResult result, std::string_view log = {}) {
  if (result != NVRTC_SUCCESS) {
    fail(result == NVRTC_ERROR_OUT_OF_MEMORY ? ErrorCode::system_failed : ErrorCode::no_compiler,
         "NVRTC failed with {}{}{}", nvrtc.nvrtcGetErrorString(result), log.empty() ? "" : ":\n", log);
  }
}

nvrtcProgram create_program(const NvrtcFunctions& nvrtc, const NvrtcRequest& request) {
  std::vector<std::string> names;  // These are spelled as NVRTC will read them in the source.
  std::vector<const char*> texts;
  for (const NvrtcRequest::File& header : request.headers) {
    names.push_back(from_code_page(header.name));
    texts.push_back(header.text);
  }

  nvrtcProgram program = nullptr;
  check(nvrtc,
        nvrtc.nvrtcCreateProgram(&program, request.source.text, request.source.name,
                                 static_cast<int>(names.size()), texts.data(), c_strings(names).data()));
  return program;
}

}  // namespace

NvrtcFunctions load_nvrtc(const NvrtcFiles& files) {
  // NVRTC opens its builtins by bare name at the first compile. Off the loader's path, that works only if
  // they are loaded already.
  open_nvrtc_library(files.builtins);
  const Library library = open_nvrtc_library(files.library);

  NvrtcFunctions nvrtc;
#define KILN_RESOLVE(name) library.resolve(nvrtc.name, #name);
  KILN_NVRTC_FUNCTIONS(KILN_RESOLVE)
#undef KILN_RESOLVE
  if (library.has("nvrtcSetPCHHeapSize")) {
    library.resolve(nvrtc.get_pch_heap_size, "nvrtcGetPCHHeapSize");
    library.resolve(nvrtc.set_pch_heap_size, "nvrtcSetPCHHeapSize");
  }

  // NVRTC's output will be cached under the identity that the files had.
  Version version;
  check(nvrtc, nvrtc.nvrtcVersion(&version.major, &version.minor));
  if (version != files.version) {
    fail(ErrorCode::no_compiler, "{} is NVRTC {}, but {} beside it belongs to {}. Reinstall NVRTC",
         text_of(files.library), version.text(), text_of(files.builtins.filename()), files.version.text());
  }
  if (current_build_id(files.library) != files.build_id) {
    fail(ErrorCode::no_compiler, "{} was replaced while this program ran. Restart it",
         text_of(files.library));
  }
  return nvrtc;
}

NvrtcOutput run_nvrtc(const NvrtcFunctions& nvrtc, const NvrtcRequest& request) {
  const platform::ExitDelay delay;
  nvrtcProgram program = create_program(nvrtc, request);
  const std::unique_ptr<nvrtcProgram, decltype(nvrtc.nvrtcDestroyProgram)> owner(&program,
                                                                                 nvrtc.nvrtcDestroyProgram);
  for (const std::string& expression : request.name_expressions) {
    check(nvrtc, nvrtc.nvrtcAddNameExpression(program, expression.c_str()));
  }

  const std::vector<const char*> options = c_strings(request.options);
  nvrtcResult result = NVRTC_SUCCESS;
  platform::run_abandonable(
      [&] { result = nvrtc.nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data()); });

  const auto read = [&](auto get_size, auto get_bytes) {
    return read_output(program, get_size, get_bytes, [&](nvrtcResult it) { check(nvrtc, it); });
  };
  NvrtcOutput output;
  output.log = without_terminator(read(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog));
  if (result == NVRTC_ERROR_COMPILATION && contains(output.log, "catastrophic error: out of memory")) {
    check(nvrtc, NVRTC_ERROR_OUT_OF_MEMORY, output.log);  // The source is not at fault.
  }
  if (result == NVRTC_ERROR_COMPILATION || result == NVRTC_ERROR_INVALID_OPTION) {
    return output;
  }
  check(nvrtc, result, output.log);

  output.accepted = true;
  output.ptx = without_terminator(read(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX));
  output.cubin = read(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN);
  output.lto_object = read(nvrtc.nvrtcGetLTOIRSize, nvrtc.nvrtcGetLTOIR);
  for (const std::string& expression : request.name_expressions) {
    const char* symbol = nullptr;
    check(nvrtc, nvrtc.nvrtcGetLoweredName(program, expression.c_str(), &symbol));
    output.symbols.emplace_back(symbol);
  }
  return output;
}

std::vector<Capability> supported_capabilities(const NvrtcFunctions& nvrtc) {
  int count = 0;
  check(nvrtc, nvrtc.nvrtcGetNumSupportedArchs(&count));
  std::vector<int> numbers(static_cast<std::size_t>(count));
  check(nvrtc, nvrtc.nvrtcGetSupportedArchs(numbers.data()));

  std::vector<Capability> capabilities;
  std::ranges::transform(numbers, std::back_inserter(capabilities), Capability::decode);
  return capabilities;
}

}  // namespace kiln::cuda
