// What differs between the systems by name alone.
#pragma once

#include <string_view>

namespace kiln::platform {

#ifdef _WIN32
inline constexpr bool is_windows = true;
#else
inline constexpr bool is_windows = false;
#endif

/// What separates the directories of PATH.
inline constexpr std::string_view path_list_separator = is_windows ? ";" : ":";

/// What a program's file name ends in.
inline constexpr std::string_view program_ending = is_windows ? ".exe" : "";

}  // namespace kiln::platform
