/// @file
/// Declares what a model fixes about an operation's calls. These fields are what a manifest says of it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include <kiln/ops/define/arguments.hpp>

namespace kiln::ops {

/// The most fields that an operation can have.
inline constexpr std::size_t max_fields = 14;

/// A value for each field of an operation, in order: a `DType` or `no_dtype`, a count, or 0 or 1.
using FieldValues = std::array<std::int64_t, max_fields>;

/// The value of a type field that is "none".
inline constexpr std::int64_t no_dtype = -1;

/// What a field holds.
enum class FieldType : std::uint8_t {
  dtype,  ///< an element type
  count,  ///< a positive integer
  flag,   ///< true or false
};

/// Where a field's value comes from.
struct FieldRules {
  /// Names what a call takes the value from. For a type, that is the first of these tensors that is given.
  /// For a count, it is the name of a size in a shape. A flag says whether one of these arguments is given,
  /// or is not 0.
  ///
  /// The default is the field's own name. If the operation has nothing of that name, its `check` may set the
  /// field.
  std::string_view of = {};

  /// This is a value, or the name of an earlier field. It applies where a manifest leaves the field out, and
  /// where a call has nothing to take it from. A field without one is required.
  std::string_view fallback = {};
  std::string_view meaning = {};  ///< for `kiln ops`. The default is worded from `of`
  DTypes types = floats;          ///< the types that a manifest may name
  bool may_be_none = false;       ///< whether a type is "none", and not its fallback, if nothing is given
};

/// One field of an operation. `dtype_field`, `count_field` and `flag_field` make these.
struct FieldSpec {
  std::string_view name;  ///< its name in a manifest
  FieldType type;         ///< what it holds
  FieldRules rules;       ///< where its value comes from

  /// The names in `rules` as indices, which are worked out at compile time.
  struct Indices {
    std::uint32_t arguments = 0;  ///< has a bit for each argument that `of` names
    int size = -1;                ///< the size that `of` names
    int follows = -1;             ///< the field that `fallback` names
    std::int64_t fallback = 0;    ///< the value that `fallback` spells otherwise
  } indices = {};                 ///< is set by `operation_of`

  /// Returns the field's fallback, given the `earlier` fields of its problem.
  [[nodiscard]] constexpr std::int64_t fallback_in(const FieldValues& earlier) const {
    return indices.follows >= 0 ? earlier[static_cast<std::size_t>(indices.follows)] : indices.fallback;
  }
};

/// Declares a field that holds an element type.
constexpr FieldSpec dtype_field(std::string_view name, FieldRules rules) {
  return {name, FieldType::dtype, rules};
}

/// Declares a field that holds a size.
constexpr FieldSpec count_field(std::string_view name, FieldRules rules = {}) {
  return {name, FieldType::count, rules};
}

/// Declares a field that is true or false.
constexpr FieldSpec flag_field(std::string_view name, FieldRules rules) {
  return {name, FieldType::flag, rules};
}

}  // namespace kiln::ops
