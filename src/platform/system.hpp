// The constants that differ between the systems.
#pragma once

#include <string_view>

namespace kiln::platform {

#ifdef _WIN32
inline constexpr bool is_windows = true;
#else
inline constexpr bool is_windows = false;
#endif

#if defined(__aarch64__) || defined(_M_ARM64)
inline constexpr bool is_arm = true;
#else
inline constexpr bool is_arm = false;
#endif

inline constexpr std::string_view path_list_separator = is_windows ? ";" : ":";
inline constexpr std::string_view executable_suffix = is_windows ? ".exe" : "";

}  // namespace kiln::platform
