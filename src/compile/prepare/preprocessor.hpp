// Preprocesses a source as NVRTC will, and remembers where each token came from.
//
// The result only decides what kiln edits. NVRTC is given the files with their directives and macros, and so
// it alone decides what they mean.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compile/prepare/files.hpp"
#include "compile/prepare/guesses.hpp"
#include "compile/syntax/expander.hpp"

namespace kiln::compile {

/// One reading of a file.
struct Inclusion {
  const File* file;
  std::size_t parent;          ///< the index of the includer's inclusion, or npos
  std::string_view directive;  ///< in the includer, from the keyword on
  std::vector<Edit> edits = {};
};

/// A stretch of a file: one token, or a macro with its arguments. `Token::site` is the index of one.
struct Site {
  std::uint32_t inclusion;
  std::uint32_t begin;
  std::uint32_t end;

  /// The expansion has `__COUNTER__` or the time, or quotes or pastes a macro that was renamed. So NVRTC
  /// must be given kiln's expansion in place of the macro.
  bool must_be_expanded = false;
};

/// A `#pragma` that belongs to the code after it, such as `unroll`, is one token with this text.
inline constexpr std::string_view pragma_token = "#pragma";

/// Says whether the pragma with this text holds from there on, and does not belong to the code after it.
bool is_lasting_pragma(std::string_view text);

struct TranslationUnit {
  const File* source;  ///< the last of the roots
  Tokens tokens = {};
  std::vector<Site> sites = {};
  std::vector<Inclusion> inclusions = {};

  /// These words are in branches that NVRTC's own macros may choose, although kiln skipped them.
  std::set<std::string_view> unsure_words = {};

  std::vector<Guess> guesses = {};

  std::shared_ptr<const void> made_texts;  ///< keeps alive the tokens that are in no file

  /// Returns the text of the token at `index`, or "" if there is none.
  [[nodiscard]] std::string_view text(std::size_t index) const {
    return index < tokens.size() ? tokens[index].text : std::string_view();
  }

  [[nodiscard]] const File& file_of(std::size_t index) const {
    return *inclusions[sites[tokens[index].site].inclusion].file;
  }

  /// Returns the tokens from `begin` up to `end` as text.
  [[nodiscard]] std::string spell(std::size_t begin, std::size_t end) const {
    return compile::spell(std::span(tokens).subspan(begin, end - begin));
  }

  /// Returns the stretch of its file that a token came from.
  [[nodiscard]] std::string_view site_text(std::size_t index) const;

  /// Returns where a token is, as in "<kiln>/a.cu(12)".
  [[nodiscard]] std::string place_of(std::size_t index) const;
};

/// Preprocesses the `roots` in turn. Throws if their macros or includes multiply past a limit.
TranslationUnit preprocess(Files& files, const std::vector<const File*>& roots);

}  // namespace kiln::compile
