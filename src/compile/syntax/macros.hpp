#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "compile/syntax/directives.hpp"

namespace kiln::compile {

/// What the operand of an `#include` or a `__has_include` may expand to.
struct Expansions {
  std::set<HeaderName> names;

  /// These macros were looked up. Only a new definition of one of them can add a name.
  std::set<std::string> macros_read;

  /// This is false if the compiler may arrive at another name, because the expansion was cut short or uses a
  /// macro that the compiler or the toolkit defines.
  bool is_complete = true;
};

/// Holds every definition that each macro has anywhere, to find the headers that `#include MACRO` may name.
///
/// Only the compiler can evaluate the conditionals that choose a definition. So each one is tried, and the
/// compiler picks among the headers that were found.
class Macros {
 public:
  using Table = std::map<std::string, std::set<std::string>, std::less<>>;

  /// Adds the definition that is `text` after `#define`, and returns whether it is new.
  bool define(std::string_view text);

  /// Adds each -D of the `user_options`, and each value that the compiler's own macros may have.
  void define_options(const std::vector<std::string>& options);

  /// Expands `operand` with every choice of definitions. Each call has a thousand steps of its own, and
  /// then draws on a reserve that all calls share, so macros that multiply cannot make the work explode.
  Expansions expand(std::string_view operand);

  [[nodiscard]] bool is_exhausted() const { return reserve_ == 0; }

 private:
  Table table_;
  std::size_t reserve_ = 500'000;
};

}  // namespace kiln::compile
