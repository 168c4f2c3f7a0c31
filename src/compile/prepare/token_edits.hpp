// Changes a translation unit's tokens, and carries the changes back into its files.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "compile/prepare/preprocessor.hpp"

namespace kiln::compile {

class TokenEdits {
 public:
  explicit TokenEdits(const TranslationUnit& unit) : unit_(unit), is_hidden_(unit.tokens.size()) {}

  /// Hides the tokens from `begin` up to `end`, except each `_Pragma` whose effect lasts.
  void hide(std::size_t begin, std::size_t end);

  /// These add text beside a token, which stays even if the token is hidden. Several additions on one
  /// side stand in the order in which they were made.
  void insert_before(std::size_t index, const std::string& text) { additions_[index].before += text + ' '; }
  void insert_after(std::size_t index, const std::string& text) { additions_[index].after += ' ' + text; }

  void replace(std::size_t begin, std::size_t end, const std::string& text) {
    hide(begin, end);
    if (!text.empty()) {
      insert_before(begin, text);
    }
  }

  [[nodiscard]] bool is_hidden(std::size_t index) const { return is_hidden_[index]; }

  /// Returns the tree of `files` with the edits made. Every line keeps its number, and every directive stays.
  /// A macro's call is replaced with its expansion only if the edits change a part of that.
  [[nodiscard]] SourceTree apply(const Files& files) const;

 private:
  struct Addition {
    std::string before;
    std::string after;
  };

  [[nodiscard]] std::vector<Inclusion> edit_inclusions() const;
  [[nodiscard]] std::string spell_site(std::size_t begin, std::size_t end) const;

  const TranslationUnit& unit_;
  std::vector<bool> is_hidden_;
  std::map<std::size_t, Addition> additions_;
};

}  // namespace kiln::compile
