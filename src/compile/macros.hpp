#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "compile/scan.hpp"

namespace kiln::compile {

/// Every definition that each macro has anywhere, for finding what `#include MACRO` may name.
///
/// Which one holds depends on conditionals that only the compiler can evaluate, so each is tried. The
/// compiler then picks among the headers that were found.
class Macros {
 public:
  struct Token {
    std::string text;
    bool follows_space = false;
    std::set<std::string> spent = {};  ///< the macros that it came from, which do not expand again

    bool operator==(const Token&) const = default;
  };

  struct Definition {
    bool takes_arguments = false;
    bool is_variadic = false;
    std::vector<std::string> parameters;
    std::vector<Token> body;

    bool operator==(const Definition&) const = default;
  };

  using Table = std::map<std::string, std::vector<Definition>, std::less<>>;

  /// `text` is what follows `#define`.
  void define(std::string_view text);

  /// All that `operand` can expand to, within a bound on the work.
  [[nodiscard]] std::set<HeaderName> header_names(std::string_view operand) const;

  /// The macros that stand for `__has_include`, as portable code has them.
  [[nodiscard]] std::set<std::string, std::less<>> queries() const;

 private:
  Table table_;
};

}  // namespace kiln::compile
