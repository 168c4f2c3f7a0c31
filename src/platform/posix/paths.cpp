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

std::string code_page_text_of(const std::filesystem::path& path) {
  return path.string();
}

std::string from_code_page(std::string_view bytes) {
  return std::string(bytes);
}

}  // namespace kiln
