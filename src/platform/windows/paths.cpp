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

std::string code_page_text_of(const std::filesystem::path& path) {
  std::string whole = platform::narrow(path.native(), CP_ACP);
  if (platform::widen(whole, CP_ACP) == path.native()) {
    return whole;
  }
  const auto shorten = [&](wchar_t* text, DWORD size) { return GetShortPathNameW(path.c_str(), text, size); };
  const std::wstring shortened = platform::get_text(shorten);
  return shortened.empty() ? whole : platform::narrow(shortened, CP_ACP);
}

std::string from_code_page(std::string_view bytes) {
  return platform::narrow(platform::widen(bytes, CP_ACP));
}

}  // namespace kiln
