// Some names mean something else to NVRTC than to nvcc. kiln gives them a prefix in the user's files, and
// declares the prefixed names with nvcc's meaning. Since every use is renamed alike, lookup and overloading
// work as written.
#pragma once

#include <string>
#include <string_view>

namespace kiln::compile {

inline constexpr std::string_view renaming_prefix = "__kiln";

/// NVRTC has other overloads of these functions built in than nvcc has. See standard/maths_overloads.cuh.
inline constexpr std::string_view renamed_functions = "isfinite isinf isnan pow signbit";

/// Returns a symbol's name or a compiler's message with each renamed word as the user wrote it.
std::string with_original_names(std::string text);

}  // namespace kiln::compile
