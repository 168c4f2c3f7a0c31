#include "manifest/saved_text.hpp"

#include <algorithm>
#include <cstdint>

#include "core/bytes.hpp"
#include "core/text.hpp"
#include "manifest/document.hpp"

namespace kiln::manifest {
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

std::string decode(std::string_view bytes) {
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

class Tidier {
 public:
  Tidier(std::string_view text, std::string_view origin, QuoteAfterBackslash quote)
      : rest_(text), origin_(origin), quote_(quote) {}

  StrictText run() && {
    while (!rest_.empty()) {
      if (rest_.starts_with("//") || rest_.starts_with('#')) {
        take_comment(std::min(rest_.find('\n'), rest_.size()));
      } else if (rest_.starts_with("/*")) {
        const std::size_t end = rest_.find("*/", 2);
        end != npos ? take_comment(end + 2) : refuse_here("this comment has no end");
      } else {
        take_token();
      }
    }
    return std::move(result_);
  }

 private:
  [[noreturn]] void refuse_here(std::string_view problem) const {
    refuse(origin_, 1 + static_cast<int>(std::ranges::count(result_.json, '\n')), "{}", problem);
  }

  void copy(std::size_t count) {
    if (rest_.front() == '\0') {
      refuse_here("it has null bytes, so it is no text in UTF-8 or UTF-16");
    }
    result_.json += rest_.substr(0, count);
    rest_.remove_prefix(count);
  }

  void take_comment(std::size_t length) {
    const std::string_view comment = rest_.substr(0, length);
    result_.comments.emplace_back(comment);
    result_.json.append(1, ' ').append(static_cast<std::size_t>(std::ranges::count(comment, '\n')), '\n');
    rest_.remove_prefix(length);
  }

  void take_token() {
    const char c = rest_.front();
    if ((c == ']' || c == '}') && comma_ != npos) {
      result_.json[comma_] = ' ';
    }
    if (!contains(whitespace, {&c, 1})) {
      comma_ = c == ',' ? result_.json.size() : npos;
    }
    copy(1);
    if (c == '"') {
      take_rest_of_string();
    }
  }

  [[nodiscard]] bool starts_escape() const {
    const std::string_view next = rest_.substr(1, 1);
    if (next == "\"" && quote_ == QuoteAfterBackslash::may_close) {
      return !contains(",]}\n", rest_.substr(std::min(rest_.find_first_not_of(" \t", 2), rest_.size()), 1));
    }
    if (next == "u") {
      return rest_.size() > 5 && from_hex(to_lower(rest_.substr(2, 4)));
    }
    return !next.empty() && contains(R"("\/bfnrt)", next);
  }

  void take_rest_of_string() {
    while (!rest_.empty() && !rest_.starts_with('\n')) {
      const char c = rest_.front();
      const bool escapes = c == '\\' && starts_escape();
      result_.json += c == '\\' && !escapes ? "\\" : "";
      copy(escapes ? 2 : 1);
      if (c == '"') {
        return;
      }
    }
  }

  std::string_view rest_;
  std::string_view origin_;
  QuoteAfterBackslash quote_;
  StrictText result_;
  std::size_t comma_ = npos;  // where the last token lies in the result, if it is a comma
};

}  // namespace

StrictText make_strict(std::string_view bytes, std::string_view origin, QuoteAfterBackslash quote) {
  return Tidier(decode(bytes), origin, quote).run();
}

}  // namespace kiln::manifest
