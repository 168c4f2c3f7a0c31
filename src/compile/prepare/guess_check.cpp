#include "compile/prepare/guess_check.hpp"

#include <algorithm>
#include <unordered_set>

#include "core/fail.hpp"

namespace kiln::compile {
namespace {

/// Says whether the place before a token is within a declaration, and not between those of a namespace.
bool is_within_declaration(const Outline& outline, std::size_t token) {
  const auto next = std::ranges::lower_bound(outline.declarations, token, {}, &Declaration::begin);
  std::size_t index = static_cast<std::size_t>(next - outline.declarations.begin()) - 1;
  while (index != npos && outline.declarations[index].end <= token) {
    index = outline.declarations[index].parent;
  }
  return index != npos;
}

/// Returns the names of the user's declarations outside classes that are compiled.
std::unordered_set<std::string_view> kept_names(const Outline& outline, const TokenEdits& edits) {
  std::unordered_set<std::string_view> names;
  for (const Declaration& it : outline.declarations) {
    if (it.owner == Owner::user && !it.is_member() && it.name_at != npos && !edits.is_hidden(it.name_at)) {
      names.insert(it.names.begin(), it.names.end());
    }
  }
  return names;
}

}  // namespace

void refuse_guesses(const SourceTree& tree, const TranslationUnit& unit, const Outline& outline,
                    const TokenEdits& edits) {
  if (unit.guesses.empty()) {
    return;
  }

  const std::unordered_set<std::string_view> kept = kept_names(outline, edits);
  const auto is_kept = [&](std::string_view name) { return kept.contains(name); };
  for (const Guess& guess : unit.guesses) {
    const bool is_gap_in_device_code = guess.begin == guess.end &&
                                       is_within_declaration(outline, guess.begin) &&
                                       !edits.is_hidden(guess.begin - 1);
    bool matters =
        guess.skips_device_code || is_gap_in_device_code || std::ranges::any_of(guess.skipped_names, is_kept);
    for (std::size_t i = guess.begin; i < guess.end && !matters; ++i) {
      matters = !edits.is_hidden(i);
    }
    if (matters) {
      fail(ErrorCode::invalid_source,
           "{0}: device code depends on the macro {1}, which may come from a header for the host that kiln "
           "leaves empty. Give its value with -D{1}=..., or say with -U{1} that it has none",
           tree.with_origins(guess.place), guess.macro);
    }
  }
}

}  // namespace kiln::compile
