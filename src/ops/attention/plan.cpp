#include "ops/attention/plan.hpp"

#include <algorithm>

#include "ops/common/masks.hpp"
#include "ops/common/row_plan.hpp"

namespace kiln::ops {
namespace {

constexpr KernelFile hopper_forward_file = shipped_file("attention/forward_hopper.cu");
constexpr KernelFile hopper_backward_file = shipped_file("attention/backward_hopper.cu");
constexpr KernelFile forward_file = shipped_file("attention/forward.cu");
constexpr KernelFile backward_file = shipped_file("attention/backward.cu");
constexpr KernelFile decode_file = shipped_file("attention/decode.cu");

constexpr int producer_warps = 4;

/// Returns the bytes of so many rows of 16-bit elements.
constexpr int tile_bytes(int rows, int cols) {
  return 2 * rows * ((cols + 63) / 64 * 64);
}

/// A kernel's barriers and items of work take no more than this, as the kernel checks when it is compiled.
constexpr int control_bytes = 256;

/// Swizzled tiles make a kernel's shared memory a multiple of 1,024 bytes.
constexpr int padded(int bytes) {
  return (bytes + 1023) / 1024 * 1024;
}

AttentionPlan plan_of(const KernelFile& file, Literal function, const AttentionVariant& variant,
                      AttentionTiles tiles, int shared_bytes, int extra_warps = 0) {
  tiles.shared_bytes = padded(shared_bytes);
  const LaunchConfig config{.block = (tiles.warps + extra_warps) * warp_size,
                            .shared_bytes = static_cast<std::size_t>(tiles.shared_bytes)};
  return {{{file, function, variant, tiles}, config}, tiles};
}

/// Returns the first of the `choices` that fits the GPU's shared memory. The last fits any.
template <class Bytes>
AttentionTiles first_that_fits(std::initializer_list<AttentionTiles> choices, const Gpu& gpu,
                               Bytes bytes_of) {
  return *std::find_if(choices.begin(), std::prev(choices.end()), [&](const AttentionTiles& it) {
    return padded(bytes_of(it)) <= shared_bytes_for(1, gpu);
  });
}

}  // namespace

std::string template_argument(const AttentionVariant& variant) {
  return formatted("kiln::AttentionVariant<{}, {}, {}, {}>", device_type(variant.dtype), variant.head_size,
                   template_argument(variant.mask), variant.drops != 0);
}

std::string template_argument(const AttentionTiles& tiles) {
  return formatted("kiln::AttentionTiles<{}, {}, {}, {}, {}>", tiles.queries, tiles.keys, tiles.stages,
                   tiles.warps, tiles.shared_bytes);
}

// The tiles were chosen by timing on an H200. A consumer has 160 registers if there are three, and 232 if
// there are two, of which its sums take 3/4 of the keys and 1/2 of the width.
AttentionPlan plan_hopper_forward(const AttentionVariant& variant) {
  const int width = variant.width();
  const bool is_plain = variant.mask == MaskKind::none;
  AttentionTiles tiles{.queries = 192, .keys = 64, .stages = 4, .warps = 12};
  if (width > 128) {
    tiles = {.queries = 128, .keys = width > 192 ? 64 : 96, .stages = 2, .warps = 8};
  } else if (width <= 64 && is_plain) {
    tiles.keys = 128;
  } else if (width <= 96 && is_plain && variant.drops == 0) {
    tiles = {.queries = 192, .keys = 96, .stages = 2, .warps = 12};
  }

  const int rows = (tiles.stages > 2 ? 2 : 1) * tiles.queries + 2 * tiles.stages * tiles.keys;
  return plan_of(hopper_forward_file, "kiln::attention_forward_hopper", variant, tiles,
                 tile_bytes(rows, width) + control_bytes, producer_warps);
}

AttentionPlan plan_portable_forward(const AttentionVariant& variant, const Gpu& gpu) {
  const int width = variant.width();
  const auto bytes_of = [&](const AttentionTiles& it) { return tile_bytes(it.queries + 2 * it.keys, width); };
  const AttentionTiles tiles = width <= 128
                                   ? first_that_fits({{128, 64, 1, 4}, {64, 64, 1, 4}}, gpu, bytes_of)
                                   : first_that_fits({{64, 64, 1, 4}, {64, 32, 1, 4}}, gpu, bytes_of);
  return plan_of(forward_file, "kiln::attention_forward", variant, tiles, bytes_of(tiles));
}

AttentionPlan plan_hopper_backward(const AttentionVariant& variant) {
  const int width = variant.sliced_width();
  // A mask's loads take the registers that a narrow head leaves.
  const int queries = 8192 / (variant.mask == MaskKind::none ? width : std::max(width, 128));
  const AttentionTiles tiles{.queries = queries, .keys = 128, .stages = 2, .warps = 8};

  // The f32 terms of dq have two stages of one slice, or one stage of one of two.
  const int sums_bytes = 4 * tiles.queries * (variant.slices() > 1 ? widest_slice : 2 * width);
  return plan_of(hopper_backward_file, "kiln::attention_backward_hopper", variant, tiles,
                 tile_bytes(2 * tiles.keys + 2 * tiles.stages * tiles.queries, width) +
                     tile_bytes(tiles.keys, 2 * tiles.queries) + sums_bytes +
                     tiles.stages * row_terms_bytes(tiles.queries) + control_bytes,
                 producer_warps);
}

AttentionPlan plan_portable_backward(const AttentionVariant& variant, const Gpu& gpu) {
  const int width = variant.width();
  const auto bytes_of = [&](const AttentionTiles& it) {
    return tile_bytes(2 * it.keys + 2 * it.stages * it.queries, width) +
           (width > 64 ? 2 : 1) * tile_bytes(it.keys, it.queries) + it.stages * row_terms_bytes(it.queries) +
           control_bytes;
  };

  // The sums of dk and dv take 128 registers at most. A narrow head needs more for p and ds with a mask or
  // dropout.
  const int warps = width <= 64 && variant.mask == MaskKind::none && variant.drops == 0 ? 4 : 8;
  const AttentionTiles tiles =
      width <= 128
          ? first_that_fits({{64, 128, 2, warps}, {64, 64, 1, 4}, {32, 32, 1, 4}}, gpu, bytes_of)
          : first_that_fits({{64, 64, 2, 8}, {64, 64, 1, 8}, {32, 32, 1, 4}, {32, 16, 1, 2}}, gpu, bytes_of);
  return plan_of(backward_file, "kiln::attention_backward", variant, tiles, bytes_of(tiles));
}

AttentionPlan plan_decode(const AttentionVariant& variant) {
  const AttentionTiles tiles{
      .queries = 16, .keys = variant.width() <= 64 ? 32 : 16, .stages = 3, .warps = most_decoding_warps};
  return plan_of(decode_file, "kiln::attention_decode", variant, tiles,
                 tile_bytes(2 * tiles.stages * tiles.keys, variant.width()));
}

TensorMap map_of_rows(const Call& call, const HeadRows& tensor, const ConstTensor& layout, int rows) {
  if (layout.size() == 0) {
    return {};  // No tile of it is loaded.
  }

  const Dims& shape = layout.shape();
  const Dims heads = layout.rank() == 3 ? Dims(1, shape[1], shape[0], shape[2]) : shape;
  return make_ragged_tensor_map(
      call.runtime(),
      {tensor.data, layout.dtype(), heads, {tensor.sample_stride, tensor.head_stride, tensor.row_stride, 1}},
      {.box = {rows, 64}, .swizzle_bytes = 128, .l2_promotion_bytes = 128}, call.stream());
}

}  // namespace kiln::ops
