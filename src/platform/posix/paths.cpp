#include "platform/paths.hpp"

namespace kiln {

std::filesystem::path path_of(std::string_view text) {
  return text;
}

std::string text_of(const std::filesystem::path& path) {
  return path.native();
}

std::string portable_text_of(const std::filesystem::path& path) {
  return path.generic_string();
}

}  // namespace kiln
