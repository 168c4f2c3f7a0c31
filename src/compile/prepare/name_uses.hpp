// Finds where a declaration uses names from outside itself.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "compile/prepare/outline.hpp"

namespace kiln::compile {

/// Says how much of a name is left when host code is hidden, from the most to the least.
enum class Availability : std::uint8_t {
  whole,
  uncallable,  ///< a function is still declared
  incomplete,  ///< a class is still declared
  absent,
};

inline constexpr std::size_t availabilities = 4;

struct NameUse {
  std::size_t token;
  bool is_in_body;   ///< of a function
  bool follows_std;  ///< it follows `std::`

  bool sees_members;  ///< it is in a class, or in the definition of a member

  /// The use fails if the name has this availability, or less.
  Availability fails_at;
};

class NameUses {
 public:
  NameUses(const TranslationUnit& unit, const Brackets& brackets, const Outline& outline)
      : unit_(unit), brackets_(brackets), outline_(outline) {}

  /// Calls `visit` with the index of each token of a declaration that is not within one of its members.
  void for_each_token(std::size_t declaration, const std::function<void(std::size_t)>& visit) const;

  /// Returns the words of a declaration that must name something outside it. It leaves out each word that may
  /// be a member, a parameter or a local variable, and what is thrown.
  [[nodiscard]] std::vector<NameUse> in(std::size_t declaration) const;

 private:
  using Words = std::unordered_set<std::string_view>;

  [[nodiscard]] bool may_be_declared_at(std::size_t token) const;
  [[nodiscard]] bool is_member_of_unknown(std::size_t token) const;
  [[nodiscard]] bool is_parameter_of_class(std::size_t declaration, std::string_view word) const;

  const TranslationUnit& unit_;
  const Brackets& brackets_;
  const Outline& outline_;
  mutable std::unordered_map<std::size_t, Words> class_parameters_;
};

}  // namespace kiln::compile
