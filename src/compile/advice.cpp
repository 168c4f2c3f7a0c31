#include "compile/advice.hpp"

#include <algorithm>
#include <array>

#include "compile/compile_log.hpp"
#include "core/text.hpp"

namespace kiln::compile {
namespace {

constexpr std::array<std::string_view, 5> signs_of_host_code = {
    "__host__ function", "kernel launch", "incomplete type \"cuda::std", "exception handling",
    "must be a class or namespace name"};

/// How the names of the host's usual functions and types start.
constexpr std::array<std::string_view, 14> host_names = {"cuda", "cublas",  "cudnn", "nccl",   "CU",
                                                         "FILE", "fprintf", "fopen", "stderr", "stdout",
                                                         "exit", "rand",    "cout",  "time"};

bool looks_like_host_code(std::string_view log) {
  const auto is_host_name = [](std::string_view name) {
    return std::ranges::any_of(host_names, [&](std::string_view start) { return name.starts_with(start); });
  };
  return std::ranges::any_of(signs_of_host_code,
                             [&](std::string_view sign) { return contains(log, sign); }) ||
         std::ranges::any_of(undeclared_names(log), is_host_name);
}

}  // namespace

std::string advice_for(std::string_view log, bool lacks_toolkit) {
  std::string advice;
  if (lacks_toolkit) {
    advice +=
        "\nThe toolkit's headers for this NVRTC were not found. Install them, as with the wheels "
        "nvidia-cuda-runtime, nvidia-cuda-crt and nvidia-cuda-cccl.";
  }
  if (contains(log, "Unresolved extern function")) {
    advice += "\nIf another source defines it, give that in the program's `link`.";
  }
  const bool lacks_header =
      contains(log, "#error directive: cannot find") || (!lacks_toolkit && contains(log, "open source file"));
  if (lacks_header) {
    advice += "\nIf the header is yours, give its directory in `include_dirs`, or with -I.";
  }
  if (lacks_library_name(log)) {
    advice += "\nIf device code can use that part of the standard library, include its header.";
  }
  if (lacks_header || lacks_library_name(log) || looks_like_host_code(log)) {
    advice +=
        "\nNVRTC compiles device code only. If this is host code, or a header for it, put it between "
        "`#ifndef __CUDACC_RTC__` and `#endif`: nvcc will still compile it.";
  }
  return advice;
}

}  // namespace kiln::compile
