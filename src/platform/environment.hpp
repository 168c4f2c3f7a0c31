// What the process can learn of its surroundings.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace kiln::platform {

/// The value of an environment variable, in UTF-8. An empty one counts as unset.
std::optional<std::string> variable(const char* name);

/// The same for one that holds a path, or a list of them as PATH does.
std::optional<std::filesystem::path> path_variable(const char* name);
std::vector<std::filesystem::path> paths_variable(const char* name);

/// Where this user's caches belong, if the user has such a place.
std::optional<std::filesystem::path> user_cache_directory();

/// The running executable.
std::optional<std::filesystem::path> program_file();

/// The directory of the running executable.
std::optional<std::filesystem::path> program_directory();

/// The number of cores that this process may run on.
int usable_cores();

}  // namespace kiln::platform
