// Fills the namespace `std` with those names of libcu++ that a source uses.
//
// Each gets a using-declaration of its own. With a using-directive for all of libcu++, `using namespace std`
// would make each call of `sqrt` and its like ambiguous, and no template of `std` could be specialised.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "compile/prepare/outline.hpp"
#include "compile/prepare/token_edits.hpp"

namespace kiln::compile {

/// Returns the standard header that has a name which a source may use without including that header.
std::optional<std::string_view> implicit_header_for(std::string_view name, bool follows_std);

/// Says whether the word at `index` follows `std::`, and not `cuda::std::`.
bool follows_std(const TranslationUnit& unit, std::size_t index);

/// Says whether a name of the standard library is for the host alone, even if libcu++ declares it.
bool is_host_library_name(std::string_view name);

class StandardNames {
 public:
  StandardNames(const TranslationUnit& unit, const Outline& outline);

  /// Says whether device code can have `std::name`, if need be through an implicit header.
  [[nodiscard]] bool offers(std::string_view name) const;

  /// Says whether the source has `using namespace std`.
  [[nodiscard]] bool is_used_unqualified() const { return has_using_directive_; }

  /// Declares the names that the tokens in view use. Returns the headers that must come before the source,
  /// because it uses one of their names before it includes any header that has it.
  std::set<std::string_view> declare_used(TokenEdits& edits) const;

 private:
  /// Each name maps to the index of a token.
  using Places = std::map<std::string_view, std::size_t>;

  void add(const Declaration& declaration);
  void add_names(const Declaration& declaration, bool is_in_std);
  void share_iterator_traits(TokenEdits& edits) const;
  [[nodiscard]] Places find_uses(const TokenEdits& edits) const;
  [[nodiscard]] bool is_imported(std::string_view name) const;
  [[nodiscard]] std::string declaration_of(std::string_view name) const;

  const TranslationUnit& unit_;
  const Outline& outline_;
  Places in_std_;                           // the first declarations that are written in `std`
  Places in_libcudacxx_;                    // the first declarations in `cuda::std`
  std::set<std::string_view> functions_;    // those of libcu++'s names that may gain overloads
  std::set<std::string_view> specialized_;  // the templates that the source specialises in `std`
  std::set<std::string_view> users_names_;  // what the source declares outside classes
  std::vector<std::size_t> markers_;        // the places where kiln's headers take the using-declarations
  bool has_using_directive_ = false;
};

}  // namespace kiln::compile
