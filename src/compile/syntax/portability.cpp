#include "compile/syntax/portability.hpp"

#include <vector>

#include "compile/syntax/code.hpp"
#include "core/text.hpp"

namespace kiln::compile {
namespace {

/// Says whether a type or function is declared with `long` or `wchar_t`, or a macro tells the system.
bool names_something_of_the_system(std::string_view word) {
  constexpr std::string_view names =
      "long wchar_t wint_t clock clock_t time_t ulong labs ldiv lrint lrintf lround lroundf scalbln scalblnf "
      "LONG_MIN LONG_MAX ULONG_MAX WCHAR_MIN WCHAR_MAX _WIN32 _WIN64 _MSC_VER _LP64 __LP64__ __linux__ "
      "__SIZEOF_LONG__ __SIZEOF_WCHAR_T__ __GNUC__ __GNUG__ __GLIBC__ __GLIBCXX__ __unix__ __x86_64__ "
      "__aarch64__ _M_X64 "
      "_MSVC_LANG __SIZEOF_INT128__ RAND_MAX bitset";
  if (is_listed(names, word) || contains(word, "int_fast") || contains(word, "INT_FAST")) {
    return true;
  }

  // So are vectors such as long2, and their makers such as make_ulong4.
  consume(word, "make_");
  consume(word, "u");
  return consume(word, "long") && !word.empty() && is_digit(word.front());
}

/// Says whether a word is like 1L or 2ul, or is the suffix alone, which a macro may paste.
bool has_long_suffix(std::string_view word) {
  const std::size_t digits = word.find_last_not_of("uUlL") + 1;
  const std::string suffix = to_lower(word.substr(digits));
  return (digits == 0 || is_digit(word.front())) && (suffix == "l" || suffix == "ul" || suffix == "lu");
}

}  // namespace

std::optional<std::string> find_system_dependence(std::string_view text) {
  const Code code{std::string(text)};
  const std::vector<std::string_view> tokens = tokenize(code.text());
  const auto token = [&](std::size_t i) { return i < tokens.size() ? tokens[i] : " "; };

  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const std::string_view word = tokens[i];
    if (word == "long" && token(i + 1) == "long") {
      ++i;
    } else if (is_word(word)) {
      const bool is_long_number = (is_digit(word.front()) || token(i - 1) == "##") && has_long_suffix(word);
      const bool is_wide_literal = word == "L" && is_literal(token(i + 1));
      if (is_long_number || is_wide_literal || names_something_of_the_system(word)) {
        return std::string(word);
      }

      // A bit-field looks like `unsigned mode : 3`.
      if (is_word(token(i - 1)) && token(i - 1) != "case" && token(i + 1) == ":" &&
          is_digit(token(i + 2)[0])) {
        return "a bit-field";
      }
    }
  }
  return std::nullopt;
}

}  // namespace kiln::compile
