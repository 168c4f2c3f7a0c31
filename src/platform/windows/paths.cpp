#include "platform/paths.hpp"

#include "platform/windows/api.hpp"

namespace kiln {

std::filesystem::path path_of(std::string_view text) {
  return platform::widen(text);
}

std::string text_of(const std::filesystem::path& path) {
  return platform::narrow(std::filesystem::path(path).make_preferred().native());
}

std::string portable_text_of(const std::filesystem::path& path) {
  return platform::narrow(path.generic_wstring());
}

}  // namespace kiln
