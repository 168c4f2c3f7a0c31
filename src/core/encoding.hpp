#pragma once

#include <string>
#include <string_view>

namespace kiln {

/// Text as editors save it, with UTF-16 turned to UTF-8, each line ending in LF, and without a byte order
/// mark, or trailing nulls and Ctrl-Z. Other bytes stay, so Latin-1 does.
std::string decode_text(std::string_view bytes);

}  // namespace kiln
