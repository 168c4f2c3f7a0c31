#include "platform/environment.hpp"

#include "core/text.hpp"
#include "platform/paths.hpp"
#include "platform/system.hpp"

namespace kiln::platform {
namespace {

/// Windows's shell leaves the quotes of `set NAME="C:\My Files"` in the value, and no path there has any.
std::filesystem::path path_in(std::string_view text) {
  return is_windows ? path_of(replace_all(std::string(text), "\"", "")) : path_of(text);
}

}  // namespace

std::optional<std::filesystem::path> path_variable(const char* name) {
  const auto text = variable(name);
  return text ? std::optional(path_in(*text)) : std::nullopt;
}

std::vector<std::filesystem::path> paths_variable(const char* name) {
  const std::string text = variable(name).value_or("");
  std::vector<std::filesystem::path> paths;
  for (const std::string_view part : split(text, path_list_separator)) {
    paths.push_back(path_in(part));
  }
  return paths;
}

std::optional<std::filesystem::path> program_directory() {
  const auto program = program_file();
  return program ? std::optional(program->parent_path()) : std::nullopt;
}

}  // namespace kiln::platform
