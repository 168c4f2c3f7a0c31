// Expands macros as the preprocessor does.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "compile/syntax/directives.hpp"

namespace kiln::compile {

struct Token {
  std::string_view text;
  std::uint32_t site = 0;  ///< says where the token came from, in a way that its reader chooses
  bool follows_space = false;
  bool is_disabled = false;  ///< names a macro that it came from, and so never expands
  bool ends_macro = false;   ///< only marks where the expansion of the macro `text` ends
};

using Tokens = std::vector<Token>;

/// Returns the tokens of a text without comments, as views of it.
Tokens read_tokens(std::string_view text);

/// Returns the tokens as text, with a space wherever one stood before them.
std::string spell(std::span<const Token> tokens);

/// Expands macros within a limit on its work. Its results are valid while it and the definitions' texts are.
class Expander {
 public:
  /// Returns the definition that a macro has now, or null.
  using Lookup = std::function<const MacroDefinition*(std::string_view name)>;

  /// Returns the token that follows the input, for a call that is not complete. With `must_open`, it takes
  /// only a parenthesis.
  using MoreTokens = std::function<std::optional<Token>(bool must_open)>;

  /// Where the text's words were renamed, `#` and `##` work on them as they were written.
  struct Renaming {
    std::function<std::string_view(std::string_view word)> undo;
    std::function<std::string(std::string pasted)> redo;
  };

  /// A step is a token, or a few dozen characters of a long one.
  Expander(Lookup lookup, std::size_t steps, Renaming renaming = {std::identity(), std::identity()})
      : lookup_(std::move(lookup)), renaming_(std::move(renaming)), steps_left_(steps) {}

  /// Returns the expansion of `input`, which is cut short if the steps run out.
  Tokens expand(Tokens input, const MoreTokens& more = {});

  /// Expands the expression of an `#if`, in which the operand of `defined` stays as it is.
  Tokens expand_condition(Tokens input);

  [[nodiscard]] std::size_t steps_left() const { return steps_left_; }
  void grant(std::size_t steps) { steps_left_ += steps_left_ > 0 ? steps : 0; }

  /// Charges the steps for `text`, and returns false once they have run out.
  bool spend_on(std::string_view text);

 private:
  /// The tokens that are still to be read, with the next one last.
  struct Input {
    Tokens reversed;
    const MoreTokens& more;
  };

  Tokens expand_nested(Tokens tokens, const MoreTokens& more, int depth);
  bool has_next(Input& input);
  Token take_next(Input& input);
  bool take_parenthesis(Input& input);
  std::vector<Tokens> take_arguments(const MacroDefinition& macro, Input& input);
  const Tokens& expand_once(const Tokens& argument, std::optional<Tokens>& expanded, int depth);
  Tokens substitute(const MacroDefinition& macro, std::span<const Token> body,
                    const std::vector<Tokens>& arguments, int depth);
  Token stringize(Tokens argument);
  void append(Tokens& whole, Tokens part, bool is_pasted, bool follows_space);

  Lookup lookup_;
  Renaming renaming_;
  std::size_t steps_left_;
  bool is_in_condition_ = false;
  std::unordered_set<std::string_view> active_;  // the macros that are being expanded
  std::deque<std::string> made_texts_;           // of the tokens that `#` and `##` made
};

}  // namespace kiln::compile
