// The harness's NVRTC. It gives the text to the host compiler, and returns a shared library as the cubin.
// Only kernels that are named by an expression can be launched, as all of kiln's are.
#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <span>
#include <sstream>
#include <string>
#include <vector>

#include <nvrtc.h>

#include <kiln/source.hpp>

#include "harness/library.hpp"

struct _nvrtcProgram {  // NOLINT(bugprone-reserved-identifier, readability-identifier-naming): nvrtc.h's name
  std::string source;
  std::map<std::string, std::string> headers;
  std::map<std::string, std::string> symbols;  ///< by name expression
  std::string log;
  std::string ptx;
  std::string library;
};

namespace harness {

/// The files of tests/harness/device/. Being part of this library, they are part of its build id, and so of
/// the keys under which kiln caches what it compiles.
std::span<const kiln::EmbeddedFile> device_files();

namespace {

namespace fs = std::filesystem;

/// Misaligned and out-of-range accesses trap. The last three leave nothing but __shared__ variables in .bss,
/// and let the library be unloaded.
constexpr std::string_view compile_command = HARNESS_COMPILER
    " -std=c++17 -O0 -pipe -w -shared -fPIC -fno-strict-aliasing -fno-exceptions -I. "
    "-fsanitize=alignment,bounds -fsanitize-undefined-trap-on-error -nostdlib -fvisibility=hidden "
    "-fno-common "
    "main.cpp -lm -lc -lgcc -o kernel.so >log 2>&1";

void write_file(const fs::path& path, std::string_view text) {
  fs::create_directories(path.parent_path());
  std::ofstream(path) << text;
}

std::string read_file(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

void write_sources(const fs::path& directory, const _nvrtcProgram& program,
                   std::span<const char* const> options) {
  for (const kiln::EmbeddedFile& file : device_files()) {
    write_file(directory / file.path, file.text);
  }
  for (const auto& [name, text] : program.headers) {
    // Each file of inline PTX has a twin.
    const std::string stem = fs::path(name).stem().string();
    write_file(directory / name, stem.starts_with("ptx") ? "#include \"" + stem + ".hpp\"" : text);
  }

  std::ofstream main(directory / "main.cpp");
  main << "#include \"builtins.hpp\"\n";

  // kiln hides code within the branches that NVRTC will take, so these macros must be NVRTC's.
  main << "#define __CUDACC_VER_MAJOR__ 13\n#define __CUDACC_VER_MINOR__ 0\n";
  for (const std::string_view option : options) {
    if (option.starts_with("--gpu-architecture=")) {
      main << "#define __CUDA_ARCH__ " << 10 * std::stoi(std::string(option.substr(option.find('_') + 1)))
           << '\n';
    }
    if (const std::size_t equals = option.find('='); option.starts_with("-D")) {
      main << "#define " << option.substr(2, equals - 2) << ' ' << option.substr(equals + 1) << '\n';
    }
  }
  main << program.source << '\n';
  for (const auto& [expression, symbol] : program.symbols) {
    main << R"(extern "C" __attribute__((visibility("default"))) const harness::Entry )" << symbol
         << " = harness::EntryOf<&" << expression << ">::entry;\n";
  }
}

/// As much PTX as kiln reads: each kernel's heading. It gives sizes, and calls anything past 8 bytes a
/// struct.
std::string describe_kernels(const _nvrtcProgram& program) {
  const Library library(program.library);
  std::ostringstream ptx;
  for (const auto& [expression, symbol] : program.symbols) {
    const Entry& entry = library.entry(symbol);
    ptx << ".entry " << symbol << '(';
    for (int i = 0; i < entry.parameter_count; ++i) {
      const unsigned long size = entry.parameter_sizes[i];
      ptx << (i > 0 ? ", " : "")
          << (size > 8 ? ".param .b8 p[" + std::to_string(size) + ']'
                       : ".param .b" + std::to_string(8 * size) + " p");
    }
    ptx << ")\n{}\n";
  }
  return ptx.str();
}

template <std::string _nvrtcProgram::* Member>
nvrtcResult get_size(nvrtcProgram program, size_t* size) {
  *size = (program->*Member).size();
  return NVRTC_SUCCESS;
}

template <std::string _nvrtcProgram::* Member>
nvrtcResult get_bytes(nvrtcProgram program, char* bytes) {
  std::ranges::copy(program->*Member, bytes);
  return NVRTC_SUCCESS;
}

}  // namespace
}  // namespace harness

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = 13;
  *minor = 0;
  return NVRTC_SUCCESS;
}

const char* nvrtcGetErrorString(nvrtcResult /*result*/) {
  return "an error of the CPU harness";
}

// kiln knows what this version supports, and never asks.
nvrtcResult nvrtcGetNumSupportedArchs(int* /*count*/) {
  return NVRTC_ERROR_INTERNAL_ERROR;
}

nvrtcResult nvrtcGetSupportedArchs(int* /*archs*/) {
  return NVRTC_ERROR_INTERNAL_ERROR;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* /*name*/,
                               int header_count, const char* const* headers, const char* const* names) {
  *program = new _nvrtcProgram;
  (*program)->source = source;
  for (int i = 0; i < header_count; ++i) {
    (*program)->headers[names[i]] = headers[i];
  }
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcAddNameExpression(nvrtcProgram program, const char* expression) {
  program->symbols.try_emplace(expression, "kernel_" + std::to_string(program->symbols.size()));
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetLoweredName(nvrtcProgram program, const char* expression, const char** symbol) {
  *symbol = program->symbols.at(expression).c_str();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int option_count, const char* const* options) {
  std::string directory = (std::filesystem::temp_directory_path() / "kiln-harness-XXXXXX").string();
  if (mkdtemp(directory.data()) == nullptr) {
    return NVRTC_ERROR_INTERNAL_ERROR;
  }

  harness::write_sources(directory, *program, {options, options + option_count});
  const std::string command = "cd '" + directory + "' && " + std::string(harness::compile_command);
  const int status = std::system(command.c_str());  // NOLINT(bugprone-command-processor): it is fixed
  program->log = harness::read_file(directory + "/log");
  program->library = harness::read_file(directory + "/kernel.so");
  std::filesystem::remove_all(directory);
  if (status != 0) {
    return NVRTC_ERROR_COMPILATION;
  }

  program->ptx = harness::describe_kernels(*program);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  return harness::get_size<&_nvrtcProgram::log>(program, size);
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  return harness::get_bytes<&_nvrtcProgram::log>(program, log);
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t* size) {
  return harness::get_size<&_nvrtcProgram::ptx>(program, size);
}

nvrtcResult nvrtcGetPTX(nvrtcProgram program, char* ptx) {
  return harness::get_bytes<&_nvrtcProgram::ptx>(program, ptx);
}

nvrtcResult nvrtcGetLTOIRSize(nvrtcProgram /*program*/, size_t* size) {
  *size = 0;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetLTOIR(nvrtcProgram /*program*/, char* /*object*/) {
  return NVRTC_ERROR_INVALID_PROGRAM;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  return harness::get_size<&_nvrtcProgram::library>(program, size);
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  return harness::get_bytes<&_nvrtcProgram::library>(program, cubin);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
