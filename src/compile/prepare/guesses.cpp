#include "compile/prepare/guesses.hpp"

#include <algorithm>
#include <utility>

#include "compile/source/source_tree.hpp"
#include "compile/source/standard_headers.hpp"
#include "compile/syntax/directives.hpp"
#include "compile/syntax/expander.hpp"
#include "compile/syntax/tokens.hpp"
#include "core/text.hpp"

namespace kiln::compile {

void GuessTracker::enter_file(std::string_view name) {
  for (const std::string_view prefix :
       split(consume(name, standard_root) ? macros_missing_from(name) : "", " ")) {
    prefixes_.insert(prefix);
  }
}

void GuessTracker::use(std::string_view name) {
  if (const auto found = doubtful_.empty() ? doubtful_.end() : doubtful_.find(name);
      found != doubtful_.end()) {
    pending_ = Guess{guesses_[found->second].macro, guesses_[found->second].place};
  }
}

void GuessTracker::miss(std::string_view name) {
  const auto is_prefix = [&](std::string_view it) { return name.starts_with(it); };
  if (std::ranges::any_of(prefixes_, is_prefix) && !settled_.contains(name)) {
    pending_ = Guess{std::string(name), ""};
  }
}

void GuessTracker::change(std::string_view name) {
  if (open_depth_ > 0) {
    doubtful_.try_emplace(name, open_);
  } else {
    doubtful_.erase(name);
    settled_.insert(name);
  }
}

void GuessTracker::end_condition(std::string place, std::size_t token) {
  std::optional<Guess> guess = std::exchange(pending_, std::nullopt);
  if (guess && open_depth_ == 0) {
    open_depth_ = depth_;
    open_ = guesses_.size();
    guesses_.push_back({guess->macro, guess->place.empty() ? std::move(place) : guess->place, token, token});
  }
}

bool GuessTracker::skip_branch(std::string_view code) {
  if (open_depth_ == 0) {
    return false;
  }

  Guess& guess = guesses_[open_];
  const auto note = [&](bool matters) { guess.skips_device_code = guess.skips_device_code || matters; };
  int depth = 0;  // Braces of a namespace do not count, and so its closing one finds this at 0.
  bool opens_namespace = false;
  for (const Token& token : read_tokens(code)) {
    const bool opens = token.text == "(" || (token.text == "{" && !opens_namespace);
    depth = std::max(depth + static_cast<int>(opens) - static_cast<int>(is_listed(") }", token.text)), 0);
    opens_namespace = token.text == "namespace" || (opens_namespace && !is_listed("{ ;", token.text));
    note(is_listed("__device__ __global__ __constant__ __managed__", token.text));
    if (depth == 0 && is_word(token.text)) {
      guess.skipped_names.insert(token.text);
    }
  }

  for (const Directive& directive : find_directives(code)) {
    if (is_listed("define undef", directive.keyword)) {
      change(leading_word(directive.rest));
    }
    note(directive.keyword == "pragma" && leading_word(directive.rest) == "pack");
    note(directive.keyword.starts_with("include") && contains(directive.rest, tree_root) &&
         !contains(directive.rest, standard_root));
  }
  return true;
}

void GuessTracker::close_conditional(std::size_t token) {
  if (depth_-- == open_depth_) {
    open_depth_ = 0;
    guesses_[open_].end = token;
  }
}

void GuessTracker::end_site(std::size_t begin, std::size_t end) {
  if (std::optional<Guess> guess = std::exchange(pending_, std::nullopt)) {
    guesses_.push_back({guess->macro, std::move(guess->place), begin, end});
  }
}

}  // namespace kiln::compile
