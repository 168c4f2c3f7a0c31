#include "compile/advice.hpp"

#include <algorithm>
#include <vector>

#include "compile/output/compile_log.hpp"
#include "compile/source/standard_headers.hpp"
#include "core/format.hpp"
#include "core/text.hpp"
#include "cuda/install_advice.hpp"

namespace kiln::compile {
namespace {

using cuda::ToolkitPart;

constexpr cuda::Version first_with_cub{12, 6};

/// Returns the header that NVRTC could not open, or "".
std::string_view unopened_header(std::string_view log) {
  constexpr std::string_view complaint = "open source file \"";
  const std::size_t at = log.find(complaint);
  const std::string_view rest = at == npos ? "" : log.substr(at + complaint.size());
  return rest.substr(0, rest.find('"'));
}

/// Returns all that the source may need and the toolkit lacks, or nothing if no such lack explains the log.
/// NVRTC stops at the first header that it misses, and one command should install the rest too.
std::vector<ToolkitPart> parts_to_install(std::string_view log, const SourceTree& tree,
                                          const cuda::ToolkitHeaders* headers) {
  std::vector<ToolkitPart> parts = headers != nullptr ? headers->missing : cuda::all_header_parts();
  const std::string_view header = unopened_header(log);
  const ToolkitPart asked_for =
      header.empty() && lacks_library_name(log) ? ToolkitPart::cccl : cuda::part_with_header(header);

  // The runtime's part stands for every other error, and explains one only where the source reaches the
  // toolkit.
  const bool is_the_cause =
      std::ranges::count(parts, asked_for) > 0 && (asked_for != ToolkitPart::runtime || tree.needs_toolkit);
  if (!is_the_cause) {
    return {};
  }

  // cuRAND is a large download that few sources need.
  const auto includes_curand = [](const SourceFile& file) { return contains(*file.text, "<curand"); };
  if (asked_for != ToolkitPart::curand && std::ranges::none_of(tree.files, includes_curand)) {
    std::erase(parts, ToolkitPart::curand);
  }
  return parts;
}

/// Returns the advice for a header or a standard name that is missing although the toolkit is complete.
std::string advice_for_absence(std::string_view log, cuda::Version nvrtc) {
  std::string advice;
  const std::string_view header = unopened_header(log);
  if (contains(log, "#error directive: cannot find") || !header.empty()) {
    advice +=
        "\nGive the header's directory in `include_dirs`, or with -I. If only host code needs it, its "
        "include can go between `#ifndef __CUDACC_RTC__` and `#endif` instead.";
  }
  if (is_toolkit_header(header)) {
    advice += formatted(" If it is the toolkit's, it may need a later CUDA than {}.", nvrtc.text());
  }
  if (lacks_library_name(log)) {
    advice += formatted(
        "\nIf device code can use that part of the standard library, include its header. If that is included "
        "already, the name is only the host's, or needs a later CUDA than {}.",
        nvrtc.text());
  }
  return advice;
}

}  // namespace

std::string advice_for(std::string_view log, const SourceTree& tree, const cuda::NvrtcFiles& nvrtc,
                       const cuda::ToolkitHeaders* headers) {
  if (nvrtc.version < first_with_cub && contains(log, "cub/")) {
    return formatted("\nNVRTC compiles CUB only from CUDA {} on, and this is {}. Install a later one.",
                     first_with_cub.text(), nvrtc.version.text());
  }

  const std::vector<ToolkitPart> parts = parts_to_install(log, tree, headers);
  std::string advice = parts.empty() ? advice_for_absence(log, nvrtc.version) : "";
  if (contains(log, "__kiln_device_code_throws")) {
    advice += "\nDevice code reaches a `throw`.";
  } else if (contains(log, "Unresolved extern function") && !contains(log, "__kiln_host_function")) {
    advice += "\nIf another source defines it, give that in the program's `link`.";
  }
  if (!parts.empty()) {
    advice += formatted("\nThe toolkit's headers for this NVRTC were not found: {}. {}",
                        cuda::part_names(parts), cuda::advice_to_install(nvrtc, parts));
  }
  return advice;
}

}  // namespace kiln::compile
