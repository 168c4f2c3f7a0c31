// Chooses the tiles of the attention kernels, and the order in which they are dealt.
#pragma once

#include <cstdint>
#include <string>

#include <kiln/tensor_map.hpp>

#include "ops/attention/arguments.hpp"

namespace kiln::ops {

/// This is the host's side of the kernels' `AttentionVariant`.
struct AttentionVariant {
  std::int16_t head_size;
  DType dtype;
  MaskKind mask = MaskKind::none;
  std::uint16_t drops = 0;

  /// Returns the variant without mask and dropout, for the kernels that do not depend on those.
  [[nodiscard]] AttentionVariant plain() const { return {head_size, dtype}; }

  [[nodiscard]] int width() const { return (head_size + 15) / 16 * 16; }
  [[nodiscard]] int slices() const { return width() > widest_slice ? 2 : 1; }

  /// Returns the columns of a head in the backward pass, which are whole panels of 64 and whole slices.
  [[nodiscard]] int sliced_width() const {
    return slices() > 1 ? slices() * widest_slice : (head_size + 63) / 64 * 64;
  }
};

std::string template_argument(const AttentionVariant& variant);

/// Returns the variant of a problem that has `head_fields`.
template <class Op>
AttentionVariant plain_variant_of(const Problem<Op>& p) {
  check_head_size(Op::name, p.count("head_size"));
  return {static_cast<std::int16_t>(p.count("head_size")), p.dtype("dtype")};
}

/// Returns the variant of a problem that has `attention_fields`.
template <class Op>
AttentionVariant variant_of(const Problem<Op>& p) {
  AttentionVariant variant = plain_variant_of(p);
  if (p.count("mask") != no_dtype) {
    variant.mask = p.dtype("mask") == DType::u8 ? MaskKind::hiding : MaskKind::additive;
  }
  variant.drops = p.flag("dropout") ? 1 : 0;
  return variant;
}

/// Says whether a problem gets the kernels with `wgmma` and TMA, which needs rows of whole 16 bytes.
template <class Op>
bool uses_wgmma(const Problem<Op>& p, const Gpu& gpu) {
  return gpu.has_wgmma() && !p.flag("portable") && p.count("head_size") % 8 == 0;
}

/// This is the host's side of the kernels' `AttentionTiles`.
struct AttentionTiles {
  int queries;
  int keys;
  int stages;
  int warps;
  int shared_bytes = 0;
};

std::string template_argument(const AttentionTiles& tiles);

/// Returns the size of the `RowTerms` of so many queries.
constexpr int row_terms_bytes(int queries) {
  return static_cast<int>(sizeof(RowTerms<1>) + 2 * sizeof(float) * (queries - 1));
}

/// Holds a kernel and all of its launch but the grid.
struct AttentionPlan : Plan {
  AttentionTiles tiles;
};

AttentionPlan plan_hopper_forward(const AttentionVariant& variant);
AttentionPlan plan_portable_forward(const AttentionVariant& variant, const Gpu& gpu);
AttentionPlan plan_hopper_backward(const AttentionVariant& variant);
AttentionPlan plan_portable_backward(const AttentionVariant& variant, const Gpu& gpu);

/// Its shared memory is that of one warp, since the call decides how many a block has.
AttentionPlan plan_decode(const AttentionVariant& variant);

/// Returns the map through which a kernel loads tiles of so many rows. `layout` has the tensor's shape.
TensorMap map_of_rows(const Call& call, const HeadRows& tensor, const ConstTensor& layout, int rows);

}  // namespace kiln::ops
