#include "compile/prepare/guesses.hpp"

#include <algorithm>
#include <utility>

#include "compile/source/source_tree.hpp"
#include "compile/source/standard_headers.hpp"
#include "compile/syntax/directives.hpp"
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
    pending_ = Guess{name, ""};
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

  bool& may_matter = guesses_[open_].may_skip_device_code;
  may_matter = may_matter || std::ranges::any_of(find_words(code), [](std::string_view it) {
                 return is_listed("__device__ __global__ __constant__ __managed__ constexpr template", it);
               });
  for (const Directive& directive : find_directives(code)) {
    if (is_listed("define undef", directive.keyword)) {
      change(leading_word(directive.rest));
    }
    may_matter =
        may_matter || (directive.keyword.starts_with("include") && contains(directive.rest, tree_root) &&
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
