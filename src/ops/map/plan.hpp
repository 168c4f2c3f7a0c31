// These pure functions turn the tensors of a formula into a launch. They allocate nothing.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include <kiln/ops/define.hpp>

#include "map/params.hpp"

namespace kiln::ops {

/// The types that a formula can read and write.
inline constexpr DTypes map_types = floats | DType::u8 | DType::i16 | DType::i32 | DType::i64;

/// A checked tensor of a formula. A list of these is sorted by role.
struct MapOperand {
  const Rows* tensor;
  MapRole role;
};

/// Returns how kernels_src/ spells tensor number `index` of a formula.
std::string map_tensor_type(std::size_t index, DType dtype, MapRole role);

/// The first two serve formulas without sums or maxima, and the last two the others.
enum class MapKernel : std::uint8_t { elements, transposed, tiles, reduce_outer, reduce_inner };

struct MapPlan {
  /// The `operands` must broadcast to `shape`.
  MapPlan(std::span<const MapOperand> operands, const Dims& shape, const Gpu& gpu);

  /// Returns the scratch memory that `params.partials` needs. It is 0 unless a reduction is split.
  [[nodiscard]] std::size_t partial_bytes() const {
    return config.grid.y > 1 ? config.grid.y * split_bytes : 0;
  }

  /// Turns the launch of a reduction that is split into that which merges the splits.
  void plan_merge();

  MapKernel kernel = MapKernel::elements;
  LaunchConfig config{.block = map_threads, .early_start = true};
  MapParams params{};
  std::size_t split_bytes = 0;
};

}  // namespace kiln::ops
