// Paths as text. kiln's texts are UTF-8, whereas on Windows a path converts to and from `char` through the
// user's code page, and throws for what that lacks. So only ASCII may take the implicit conversions.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace kiln {

std::filesystem::path path_of(std::string_view text);

/// With the system's separators, for messages and for use on this machine.
std::string text_of(const std::filesystem::path& path);

/// With forward slashes, for what is stored or hashed.
std::string portable_text_of(const std::filesystem::path& path);

/// For a library that opens files by names in the code page, as NVRTC does. Where that lacks a character, it
/// is the path's short name, if the disk keeps those.
std::string code_page_text_of(const std::filesystem::path& path);

/// In UTF-8, what such a library takes these bytes for.
std::string from_code_page(std::string_view bytes);

}  // namespace kiln
