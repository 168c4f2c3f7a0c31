// What the process can learn of its surroundings.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace kiln::platform {

/// What separates the directories of PATH.
inline constexpr std::string_view path_list_separator = ":";

/// The value of an environment variable. An empty one counts as unset.
std::optional<std::string> variable(const char* name);

/// Where this user's caches belong, if the user has such a place.
std::optional<std::filesystem::path> user_cache_directory();

/// The running executable.
std::optional<std::filesystem::path> program_file();

/// The directory of the running executable.
std::optional<std::filesystem::path> program_directory();

/// The number of cores that this process may run on.
int usable_cores();

}  // namespace kiln::platform
