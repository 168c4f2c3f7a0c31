#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "compile/prepare/preprocessor.hpp"

namespace kiln::compile {

/// Pairs the round, square and curly brackets of a translation unit. From the first that closes the wrong
/// kind on, none has a partner.
class Brackets {
 public:
  explicit Brackets(const TranslationUnit& unit);

  /// Returns the index of the bracket that goes with the one at `index`, or npos if there is none.
  [[nodiscard]] std::size_t partner(std::size_t index) const;

  /// Returns the index after the token at `index` or, if that opens a bracket, after the one that closes it.
  /// For a bracket that is never closed, that is the number of tokens.
  [[nodiscard]] std::size_t after(std::size_t index) const;

  /// Returns the index after the attribute, the pragma or the call such as `alignas(8)` that starts at
  /// `index`. If none does, it returns `index`.
  [[nodiscard]] std::size_t after_attribute(std::size_t index) const;

  static bool opens(std::string_view token) { return token == "(" || token == "[" || token == "{"; }
  static bool closes(std::string_view token) { return token == ")" || token == "]" || token == "}"; }

 private:
  const TranslationUnit& unit_;
  std::vector<std::uint32_t> partners_;  // A token that has none is its own.
};

}  // namespace kiln::compile
