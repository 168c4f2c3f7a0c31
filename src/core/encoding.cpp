#include "core/encoding.hpp"

#include <cstdint>
#include <utility>

#include "core/text.hpp"

namespace kiln {
namespace {

void append_utf8(std::string& text, std::uint32_t code) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  const unsigned followers = 1U + (code >= 0x800 ? 1U : 0U) + (code >= 0x10000 ? 1U : 0U);
  text += static_cast<char>(0xff80U >> followers | code >> (6 * followers));
  for (unsigned i = followers; i-- > 0;) {
    text += static_cast<char>(0x80U | (code >> (6 * i) & 0x3fU));
  }
}

std::string from_utf16(std::string_view bytes, bool is_big_endian) {
  const auto unit = [&](std::size_t at) {
    const auto byte = [&](bool second) -> std::uint32_t {
      return static_cast<unsigned char>(bytes[at + (second ? 1 : 0)]);
    };
    return at + 1 < bytes.size() ? byte(!is_big_endian) << 8U | byte(is_big_endian) : 0xfffd;
  };

  std::string text;
  for (std::size_t at = 0; at < bytes.size(); at += 2) {
    std::uint32_t code = unit(at);
    if (code >> 10U == 0x36 && unit(at + 2) >> 10U == 0x37) {  // a surrogate pair
      at += 2;
      code = 0x10000 + ((code & 0x3ffU) << 10U | (unit(at) & 0x3ffU));
    }
    append_utf8(text, code);
  }
  return text;
}

}  // namespace

std::string decode_text(std::string_view bytes) {
  // Without a mark, UTF-16 shows in the null beside the first character, which is ASCII.
  const bool is_big_endian = bytes.starts_with("\xFE\xFF") || bytes.starts_with('\0');
  const bool is_little_endian = bytes.starts_with("\xFF\xFE") || (bytes.size() > 1 && bytes[1] == '\0');
  std::string text =
      is_big_endian || is_little_endian ? from_utf16(bytes, is_big_endian) : std::string(bytes);
  if (text.starts_with("\xEF\xBB\xBF")) {
    text.erase(0, 3);
  }
  text.erase(text.find_last_not_of(std::string_view("\0\x1a", 2)) + 1);
  return replace_all(replace_all(std::move(text), "\r\n", "\n"), "\r", "\n");
}

}  // namespace kiln
