// How an operation describes itself to the catalogue: the fields that a model fixes, and the kernels that a
// call with those fields may need.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <kiln/dtype.hpp>

#include "cuda/versions.hpp"
#include "manifest/document.hpp"
#include "ops/common/shipped_kernels.hpp"

namespace kiln::ops {

enum class FieldType { dtype, list_dtype, count, flag };

/// The value of a `list_dtype` that is "none".
inline constexpr std::int64_t no_list = -1;

struct Field {
  std::string_view name;
  FieldType type;
  std::string_view fallback;  ///< a value or an earlier field's name; empty if the field is required
  std::string_view meaning;
  std::string_view dtypes = "f32, f16 or bf16";  ///< if it is a type
};

/// What the field takes, such as "true or false".
std::string_view values_of(const Field& field);

/// Values by field name, as a manifest spells them. A list stands for each of its values.
using FieldLists = std::map<std::string, std::vector<std::string>, std::less<>>;

/// Values by field name: a `DType`, a count, or 0 or 1.
using FieldValues = std::vector<std::pair<std::string_view, std::int64_t>>;

constexpr std::int64_t field_value(DType dtype) {
  return static_cast<std::int64_t>(dtype);
}

constexpr std::int64_t field_value(bool flag) {
  return flag ? 1 : 0;
}

/// Takes the usual other spellings too, such as "BF16", "bfloat16" or "4096.0". Throws for anything else.
std::int64_t parse_field(const Field& field, std::string_view text);

/// A value for every field of an operation.
class Problem {
 public:
  /// The `given` values that have a field, and the defaults of the rest. Throws if a required one is missing.
  Problem(std::span<const Field> fields, const FieldValues& given);

  /// Every combination of the `lists`.
  static std::vector<Problem> expand(std::span<const Field> fields, const FieldLists& lists);

  [[nodiscard]] DType dtype(std::string_view field) const { return static_cast<DType>(value(field)); }
  [[nodiscard]] std::int64_t count(std::string_view field) const { return value(field); }
  [[nodiscard]] bool flag(std::string_view field) const { return value(field) != 0; }

  /// With the fields that differ from their defaults.
  [[nodiscard]] manifest::OpEntry entry(std::string_view operation) const;

 private:
  [[nodiscard]] std::int64_t value(std::string_view field) const;
  [[nodiscard]] std::int64_t default_of(const Field& field) const;

  std::span<const Field> fields_;
  std::vector<std::int64_t> values_;
};

/// The distinct kernels of the variants that `choose` returns for the `cases`.
template <class Cases, class Choose>
std::vector<Recipe> distinct_recipes(const Cases& cases, Choose choose) {
  std::vector<Recipe> recipes;
  for (const auto& one : cases) {
    if (Recipe recipe = choose(one).recipe();
        std::ranges::count(recipes, recipe.kernel, &Recipe::kernel) == 0) {
      recipes.push_back(std::move(recipe));
    }
  }
  return recipes;
}

struct Operation {
  std::string_view name;
  std::string_view summary;
  std::vector<Field> fields;

  /// The problems that `kiln warm` covers when it is given no manifest.
  std::vector<FieldLists> common;

  /// Every kernel that a call may choose for this problem, whatever its batch size and alignment.
  std::vector<Recipe> (*kernels)(const Problem& problem, cuda::Capability gpu);

  /// The scratch memory that a call of any usual batch size takes, for an operation that takes any.
  std::size_t (*scratch_bytes)(const Problem& problem, const detail::Device& device) = nullptr;

  bool needs_cublaslt = false;
};

}  // namespace kiln::ops
