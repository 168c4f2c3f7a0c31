#include "ops/attention/splits.hpp"

#include <algorithm>

#include "ops/common/row_plan.hpp"

namespace kiln::ops {
namespace {

constexpr KernelFile merge_file = shipped_file("attention/merge.cu");

/// Samples may differ in length, so a long one is shared out even where there are enough warps without that.
constexpr std::int64_t longest_share = 2048;

/// Shares for that reason come to no more than so many waves of warps.
constexpr std::int64_t most_waves = 8;

/// Where the blocks are many, each still has so many warps, though they then run in waves. Such blocks are
/// short, and go to whichever multiprocessor is free, which evens out the load.
constexpr std::int64_t warps_in_waves = 4;

/// A warp with fewer keys would spend more on its start and its end than on them.
constexpr std::int64_t shortest_share = 32;

/// The kernel that merges splits takes about as long as one multiprocessor takes to read so many bytes.
constexpr std::int64_t merge_cost_bytes = 100'000;

/// Returns among how many blocks to split each fragment's `bytes`. A multiprocessor cannot read much more
/// than its share of the memory's rate, so the one with the most bytes decides the time. `fitting` warps fit
/// on each.
std::int64_t even_splits(std::int64_t fragments, std::int64_t bytes, std::int64_t multiprocessors,
                         std::int64_t fitting) {
  std::int64_t best = 1;
  std::int64_t least = divide_up(fragments, multiprocessors) * bytes;
  for (std::int64_t blocks = 1; blocks <= fitting; ++blocks) {
    const std::int64_t splits = blocks * multiprocessors / fragments;
    const bool has_enough_warps = 3 * (fitting / blocks * blocks) >= 2 * fitting;
    if (splits > 1 && has_enough_warps) {
      // More blocks must gain a tenth, since each has its own start and leaves more to merge.
      if (const std::int64_t cost = blocks * bytes / splits + merge_cost_bytes; cost < least - least / 10) {
        best = splits;
        least = cost;
      }
    }
  }
  return best;
}

KernelName merge_kernel(const AttentionVariant& variant) {
  return {merge_file, "kiln::merge_splits", variant};
}

}  // namespace

KeySplits::KeySplits(const AttentionVariant& variant, const AttentionSizes& sizes, const Gpu& gpu)
    : variant_(variant),
      plan_(plan_decode(variant)),
      rows_(sizes.samples * sizes.heads * sizes.queries),
      fragments_(sizes.samples * sizes.key_heads *
                 divide_up(sizes.group() * sizes.queries, plan_.tiles.queries)) {
  const std::int64_t fragments = std::max<std::int64_t>(fragments_, 1);
  // A multiprocessor has the registers for as many warps as one block may have.
  const std::int64_t fitting = std::min<std::int64_t>(
      shared_bytes_for(1, gpu) / static_cast<std::int64_t>(plan_.config.shared_bytes), most_decoding_warps);
  const std::int64_t multiprocessors = gpu.multiprocessors;
  splits_ = even_splits(fragments, 4 * sizes.keys * sizes.head_size, multiprocessors, fitting);
  const std::int64_t blocks = divide_up(fragments * splits_, multiprocessors);
  const bool runs_in_waves = splits_ == 1 && blocks * warps_in_waves > fitting;
  warps_ = runs_in_waves ? std::min(warps_in_waves, fitting) : fitting / blocks;

  const std::int64_t to_balance =
      std::min(divide_up(sizes.keys, longest_share), most_waves * fitting * multiprocessors / fragments);
  const std::int64_t most_shares = std::max<std::int64_t>(divide_up(sizes.keys, shortest_share), 1);
  warps_ = std::min(warps_, most_shares);
  splits_ = std::min(std::max(splits_, to_balance / warps_), divide_up(most_shares, warps_));
}

std::vector<KernelName> KeySplits::kernels(const AttentionVariant& variant) {
  return {plan_decode(variant).kernel, merge_kernel(variant)};
}

std::size_t KeySplits::workspace_bytes() const {
  return splits_ == 1 ? 0 : rows_ * splits_ * (variant_.width() * sizeof(float) + sizeof(SplitTotal));
}

void KeySplits::launch(const Call& call, DecodeParams params, const Workspace& workspace) const {
  const Scratch scratch(call, workspace, workspace_bytes());
  params.key_heads = params.forward.heads / params.forward.group;
  params.splits = static_cast<int>(splits_);
  params.fewest_warp_keys = shortest_share;
  if (splits_ > 1) {
    params.split_sums = scratch.as<float>();
    params.split_totals =
        reinterpret_cast<SplitTotal*>(params.split_sums + rows_ * splits_ * variant_.width());
  }

  call.launch(plan_.kernel,
              {.grid = {fragments_, splits_},
               .block = warps_ * warp_size,
               .shared_bytes = warps_ * plan_.config.shared_bytes},
              params);
  if (splits_ > 1) {
    const std::int64_t warps =
        std::min<std::int64_t>(divide_up(splits_, splits_per_warp), most_decoding_warps);
    call.launch(merge_kernel(variant_), {.grid = rows_, .block = warps * warp_size}, params);
  }
}

}  // namespace kiln::ops
