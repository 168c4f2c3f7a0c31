#include "compile/precompiled_sources.hpp"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "core/bytes.hpp"
#include "core/digest.hpp"
#include "core/format.hpp"
#include "core/text.hpp"
#include "platform/files.hpp"
#include "platform/paths.hpp"

namespace kiln::compile {
namespace {

/// A smaller source takes less than a few tenths of a second to parse.
constexpr std::size_t least_tokens = 100'000;

/// A precompiled header takes some hundred bytes of the temporary directory, and of address space, for each
/// token.
constexpr std::size_t most_kept = 3;
constexpr std::size_t heap_bytes_per_token = 512;
constexpr std::size_t least_heap_bytes = std::size_t{1} << 30U;

/// NVRTC precompiles only the includes that a source starts with. So it is given a source of this name, which
/// does nothing but include the user's.
constexpr const char* outer_name = "<kiln>/<precompiled>";

std::string digest_of_request(const cuda::NvrtcRequest& request, const std::string& toolkit) {
  ByteWriter writer;
  writer.string(toolkit);
  writer.strings(request.options);
  for (const cuda::NvrtcRequest::File& header : request.headers) {
    writer.string(header.name);
    writer.string(digest(header.text));
  }
  return digest(writer.bytes());
}

}  // namespace

cuda::NvrtcOutput PrecompiledSources::compile(const cuda::NvrtcFunctions& nvrtc, cuda::NvrtcRequest request,
                                              const std::string& toolkit, std::size_t tokens) {
  // Only a template is compiled more than once from the same text.
  if (nvrtc.set_pch_heap_size == nullptr || tokens < least_tokens || request.name_expressions.empty()) {
    return cuda::run_nvrtc(nvrtc, request);
  }

  const auto precompiled = find_or_make(nvrtc, request, digest_of_request(request, toolkit), tokens);
  if (!precompiled->file.is_open()) {
    return cuda::run_nvrtc(nvrtc, request);
  }

  const char* const name = request.source.name;
  const std::string outer = formatted("#include \"{}\"\n", name);
  request.source = {outer_name, outer.c_str()};
  request.options.push_back("--use-pch=" + text_of(platform::path_of_open_file(precompiled->file)));
  request.options.emplace_back("--pch-messages=false");
  cuda::NvrtcOutput output = cuda::run_nvrtc(nvrtc, request);
  output.log = precompiled->warnings + replace_all(std::move(output.log), outer_name, name);
  return output;
}

void PrecompiledSources::clear() {
  const std::scoped_lock lock(mutex_);
  recent_.clear();
}

std::shared_ptr<const PrecompiledSources::Precompiled> PrecompiledSources::find_or_make(
    const cuda::NvrtcFunctions& nvrtc, const cuda::NvrtcRequest& request, const std::string& digest,
    std::size_t tokens) {
  // NVRTC parses on one thread at a time, so holding the lock meanwhile costs nothing.
  const std::scoped_lock lock(mutex_);
  if (const auto known = std::ranges::find(recent_, digest, &Precompiled::digest); known != recent_.end()) {
    std::rotate(recent_.begin(), known, known + 1);
    return recent_.front();
  }

  // A heap of another size makes every earlier header useless.
  std::size_t heap_bytes = 0;
  if (nvrtc.get_pch_heap_size(&heap_bytes) == NVRTC_SUCCESS && heap_bytes < tokens * heap_bytes_per_token) {
    nvrtc.set_pch_heap_size(std::max(tokens * heap_bytes_per_token, least_heap_bytes));
    recent_.clear();
  }
  recent_.resize(std::min(recent_.size(), most_kept - 1));

  Precompiled made{digest, {}, {}};
  if (const std::optional<std::filesystem::path> directory = platform::make_private_directory("kiln-pch")) {
    const auto remove = [](const std::filesystem::path* it) {
      std::error_code ignored;
      std::filesystem::remove_all(*it, ignored);
    };
    const std::unique_ptr<const std::filesystem::path, decltype(remove)> remover(&*directory, remove);

    // The error stops NVRTC as soon as it has written the file, which can then lose its name.
    const std::string outer =
        formatted("#include \"{}\"\nstatic_assert(false, \"\");\n", request.source.name);
    cuda::NvrtcRequest making{{outer_name, outer.c_str()}, request.headers, request.options, {}};
    making.options.push_back("--create-pch=" + text_of(*directory / "source.pch"));
    making.options.emplace_back("--pch-messages=false");
    const std::string log = cuda::run_nvrtc(nvrtc, making).log;

    made.warnings = log.substr(0, log.find(outer_name));
    if (contains(log, "\n1 error detected") && contains(log, "static assertion failed")) {
      made.file = platform::Descriptor::for_reading(*directory / "source.pch");
    }
  }
  recent_.push_front(std::make_shared<const Precompiled>(std::move(made)));
  return recent_.front();
}

}  // namespace kiln::compile
