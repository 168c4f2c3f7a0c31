#include "compile/syntax/code.hpp"

#include <algorithm>
#include <utility>

#include "core/text.hpp"

namespace kiln::compile {
namespace {

/// Returns the character that the trigraph at `at` stands for, or a null.
char trigraph_at(std::string_view text, std::size_t at) {
  constexpr std::string_view thirds = "=/'()!<>-";
  constexpr std::string_view meanings = "#\\^[]|{}~";
  const bool has_marks = at + 2 < text.size() && text[at] == '?' && text[at + 1] == '?';
  const std::size_t index = has_marks ? thirds.find(text[at + 2]) : npos;
  return index == npos ? '\0' : meanings[index];
}

}  // namespace

Code::Code(std::string original, bool has_trigraphs) : original_(std::move(original)) {
  join_lines(has_trigraphs);
  blank_comments();
}

std::size_t Code::original_offset(std::size_t offset) const {
  const auto next = std::ranges::upper_bound(shifts_, offset, {}, &Shift::offset);
  return offset + (next == shifts_.begin() ? 0 : std::prev(next)->distance);
}

Edit Code::replace(std::string_view part, std::string text) const {
  return {offset_of(part), offset_of(part) + part.size(), std::move(text)};
}

std::string Code::edited(std::vector<Edit> edits) const {
  std::ranges::sort(edits, {}, [](const Edit& it) { return std::pair(it.begin, it.end); });

  std::string result;
  std::size_t copied = 0;
  for (const Edit& edit : edits) {
    const std::size_t begin = original_offset(edit.begin);
    if (begin < copied) {
      continue;
    }
    result.append(original_, copied, begin - copied).append(edit.text);
    copied = original_offset(edit.end);

    for (const char replaced : std::string_view(original_).substr(begin, copied - begin)) {
      result += replaced == '\n' ? " \\\n" : "";
    }
  }
  result.append(original_, copied);
  return result;
}

void Code::join_lines(bool has_trigraphs) {
  const std::string_view original = original_;
  const auto next_special = [&](std::size_t from) {
    return has_trigraphs ? original.find_first_of("\\?", from) : original.find('\\', from);
  };

  text_.reserve(original.size());
  std::size_t copied = 0;
  for (std::size_t at = next_special(0); at != npos; at = next_special(std::max(at + 1, copied))) {
    const char trigraph = trigraph_at(original, at);
    const std::size_t end = at + (trigraph != '\0' ? 3 : 1);
    const bool joins = (original[at] == '\\' || trigraph == '\\') && original.substr(end).starts_with('\n');
    if (joins || trigraph != '\0') {
      text_.append(original, copied, at - copied).append(joins ? 0 : 1, trigraph);
      copied = joins ? end + 1 : end;
      shifts_.push_back({text_.size(), copied - text_.size()});
    }
  }
  text_.append(original, copied);
}

void Code::blank_comments() {
  const std::string_view text = text_;
  const auto blank = [&](std::size_t begin, std::size_t end) {
    std::fill_n(&text_[begin], end - begin, ' ');
    return end;
  };

  std::size_t at = 0;
  while (at < text.size()) {
    const char c = text[at];
    if (c == '"' && is_listed("R LR uR UR u8R", trailing_word(text.substr(0, at))) &&
        end_of_raw_string(at) != at) {
      at = blank(at + 1, end_of_raw_string(at) - 1) + 1;
    } else if (c == '"' || c == '\'' || (is_digit(c) && (at == 0 || !is_word_character(text[at - 1])))) {
      // A number is passed whole, because its apostrophes open no literal.
      at += first_token(text.substr(at)).size();
    } else if (c == '/' && text_[at + 1] == '/') {
      at = blank(at, std::min(text.find('\n', at), text.size()));
    } else if (c == '/' && text_[at + 1] == '*') {
      const std::size_t close = text.find("*/", at + 2);
      ends_within_comment_ = close == npos;
      at = blank(at, close == npos ? text.size() : close + 2);
    } else {
      // No other token can hide a comment, so a run of them needs no lexer.
      const auto may_matter = [](char it) { return it == '/' || it == '"' || it == '\'' || is_digit(it); };
      at = static_cast<std::size_t>(std::find_if(text.begin() + at + 1, text.end(), may_matter) -
                                    text.begin());
    }
  }
}

/// Returns the end of the raw string that opens at `quote`, or `quote` itself if its delimiter is malformed.
std::size_t Code::end_of_raw_string(std::size_t quote) const {
  constexpr std::size_t longest_delimiter = 16;
  const std::string_view start = text().substr(quote + 1, longest_delimiter + 1);
  const std::size_t length = start.find_first_of("() \t\n\\");
  if (length == npos || start[length] != '(') {
    return quote;
  }

  // Within a raw string no lines are joined, so its end must stand in the original as it does here.
  const std::string closer = ')' + std::string(start.substr(0, length)) + '"';
  for (std::size_t at = text_.find(closer, quote + length + 2); at != npos; at = text_.find(closer, at + 1)) {
    if (original_.compare(original_offset(at), closer.size(), closer) == 0) {
      return at + closer.size();
    }
  }
  return text_.size();
}

}  // namespace kiln::compile
