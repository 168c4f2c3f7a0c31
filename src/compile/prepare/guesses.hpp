// Follows the conditionals that test a macro of a header which kiln leaves empty, such as PyTorch's. nvcc may
// take another branch there, which does no harm in host code alone.
#pragma once

#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace kiln::compile {

/// The tokens from `begin` up to `end`, of which there may be none, rest on a guess that a macro is not
/// defined.
struct Guess {
  std::string macro;
  std::string place;  ///< of the test
  std::size_t begin = 0;
  std::size_t end = 0;

  /// A branch that was skipped has device code, a header of the user's, or a pragma that changes layouts.
  bool skips_device_code = false;

  std::set<std::string_view> skipped_names = {};  ///< what the skipped branches may declare
};

/// The preprocessor tells this class what it meets. A `token` is the index that the next token will have.
class GuessTracker {
 public:
  void enter_file(std::string_view name);

  /// Notes a word of the code or of a condition, which may be a macro that a guess has decided.
  void use(std::string_view name);

  /// Notes that a condition has tested a macro that is not defined.
  void miss(std::string_view name);

  /// Notes a `#define` or an `#undef`.
  void change(std::string_view name);

  /// Says whether what was read since the last `end_condition` or `end_site` rests on a guess.
  [[nodiscard]] bool is_guessing() const { return pending_.has_value(); }

  void open_conditional() { ++depth_; }
  void end_condition(std::string place, std::size_t token);

  /// Notes a branch that is skipped. Returns whether it searched `code`, which the caller counts as work.
  bool skip_branch(std::string_view code);

  void close_conditional(std::size_t token);
  void end_site(std::size_t begin, std::size_t end);

  [[nodiscard]] const std::vector<Guess>& guesses() const { return guesses_; }

 private:
  std::set<std::string_view> prefixes_;  // of the macros that the empty headers would have
  std::set<std::string_view> settled_;   // those of them that the source or its options decide
  std::unordered_map<std::string_view, std::size_t> doubtful_;  // the guess that decides each macro
  std::optional<Guess> pending_;
  std::vector<Guess> guesses_;

  std::size_t depth_ = 0;       // of the conditionals that are open
  std::size_t open_depth_ = 0;  // of the outermost of them that is a guess, or 0
  std::size_t open_ = 0;        // the index of that guess
};

}  // namespace kiln::compile
