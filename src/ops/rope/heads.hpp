// The checks and plans that the rotary operations share.
#pragma once

#include <algorithm>

#include "core/fail.hpp"
#include "core/tensor.hpp"
#include "ops/common/broadcast.hpp"
#include "ops/common/row_plan.hpp"
#include "ops/common/shipped.hpp"
#include "rope/params.hpp"

namespace kiln::ops {

/// The kernels count the features of a head, and the heads of a token, in 32 bits.
inline constexpr std::int64_t max_rope_features = 1 << 30;

inline constexpr FieldSpec rotated_field =
    count_field("rotated", {.fallback = "features", .meaning = "how many of them are rotated"});
inline constexpr FieldSpec rope_table_field =
    dtype_field("table_dtype", {.of = "cos", .fallback = "f32", .meaning = "type of cos and sin"});
inline constexpr FieldSpec interleaved_field = flag_field(
    "interleaved",
    {.of = "pairing", .fallback = "false", .meaning = "whether neighbours are paired, and not halves"});

/// Checks the angles or the cosines against `x`, whose first axis is the position unless it
/// `has_own_positions`.
inline void check_rope_table(const CheckedArguments& checked, const Rows& table, const Rows& x,
                             bool has_own_positions) {
  const Dims& shape = table.layout->shape();
  if (std::count_if(shape.begin(), shape.end() - 1, [](std::int64_t size) { return size > 1; }) > 1) {
    refuse(checked, "{} has the shape {}, but must be [positions, features], apart from axes of one element",
           table.name, to_string(shape));
  }
  if (table.dtype != DType::f32 && table.dtype != x.dtype) {
    refuse(checked, "{} is {}, but must be f32 or of {}'s type", table.name, name_of(table.dtype), x.name);
  }
  if (x.layout->size() > 0 &&
      (table.cols == 0 || table.cols % 2 != 0 || table.cols > size_from_end(*x.layout, 0))) {
    refuse(checked, "{} has {} columns, but needs an even number from 2 to {}'s {} features", table.name,
           table.cols, x.name, size_from_end(*x.layout, 0));
  }
  if (const std::int64_t positions = x.layout->shape()[0]; !has_own_positions && table.rows < positions) {
    refuse(checked, "{} has {} positions, but {} has {}", table.name, table.rows, x.name, positions);
  }
}

/// Checks the widths of a manifest's entry.
inline void check_rope_widths(std::int64_t features, std::int64_t rotated) {
  if (rotated % 2 != 0 || rotated > features || features > max_rope_features) {
    fail(ErrorCode::invalid_argument,
         "rotated is {} and features is {}, but the first must be even and at most the second, which is at "
         "most 2^30",
         rotated, features);
  }
}

inline bool has_heads_in_packs(const void* data, const RopeStrides& strides, int pack_size) {
  return strides.feature == 1 && is_aligned(data, access_bytes) &&
         (strides.position | strides.batch | strides.head) % pack_size == 0;
}

inline int rope_pack_size(DType dtype, Alignment alignment, int features, int rotated) {
  const int widest = pack_size_for({dtype});
  return alignment == Alignment::packs && rotated / 2 % widest == 0 && features % widest == 0 ? widest : 1;
}

/// Returns a launch with a thread for each two of the `packs` of each head.
inline LaunchConfig rope_launch_config(std::int64_t heads, int packs) {
  return {.grid = divide_up(heads * divide_up(packs, 2), rope_threads), .block = rope_threads};
}

}  // namespace kiln::ops
