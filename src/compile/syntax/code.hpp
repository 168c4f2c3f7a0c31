#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "compile/syntax/tokens.hpp"

namespace kiln::compile {

/// A change to the characters from `begin` to `end` of a Code's text.
struct Edit {
  std::size_t begin;
  std::size_t end;
  std::string text;
};

/// A file as the preprocessor sees it: lines that end in a backslash are joined, even within a word, and
/// comments and what raw strings hold are spaces. It remembers where each character came from, so that an
/// edit of the text can be applied to the original file.
class Code {
 public:
  /// Pass `has_trigraphs` for C++14 and earlier, where NVRTC replaces them.
  explicit Code(std::string original, bool has_trigraphs = false);

  [[nodiscard]] const std::string& original() const { return original_; }
  [[nodiscard]] std::string_view text() const { return text_; }
  [[nodiscard]] bool ends_within_comment() const { return ends_within_comment_; }

  /// Returns the offset of `part`, which must be a view of `text()`.
  [[nodiscard]] std::size_t offset_of(std::string_view part) const { return text_before(text_, part).size(); }

  /// Returns where the character at `offset` of `text()` is in the original.
  [[nodiscard]] std::size_t original_offset(std::size_t offset) const;

  /// Returns the edit that replaces a part of `text()`.
  [[nodiscard]] Edit replace(std::string_view part, std::string text) const;

  /// Returns the original with these changes. Every line keeps its number. An edit that starts within an
  /// earlier one is left out.
  [[nodiscard]] std::string edited(std::vector<Edit> edits) const;

 private:
  /// From `offset` of the text on, the original is `distance` characters ahead.
  struct Shift {
    std::size_t offset;
    std::size_t distance;
  };

  void join_lines(bool has_trigraphs);
  void blank_comments();
  [[nodiscard]] std::size_t end_of_raw_string(std::size_t quote) const;

  std::string original_;
  std::string text_;
  std::vector<Shift> shifts_;
  bool ends_within_comment_ = false;
};

}  // namespace kiln::compile
