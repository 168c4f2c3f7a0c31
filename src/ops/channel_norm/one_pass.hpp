// Runs group norm in one pass: the host's side of kernels_src/channel_norm/slices.cu.
#pragma once

#include <optional>

#include "ops/channel_norm/two_passes.hpp"

namespace kiln::ops {

/// No GPU runs a larger cluster. A context with only a part of a GPU may allow fewer blocks.
inline constexpr int largest_slice_cluster = 16;

struct SlicePlan : Plan {
  SliceParams params;  ///< without the records

  /// Says whether the grid should be cut to what runs at once, so that each block loads its next slice while
  /// it stores the last. Otherwise the other block of its multiprocessor fills that time.
  bool loops;

  [[nodiscard]] std::int64_t bands() const { return config.grid.x; }
};

KernelName one_pass_kernel(const ChannelOptions& options, bool in_cluster);

/// Plans a group norm of whole packs that is not empty. There is no plan if its slices are too large.
std::optional<SlicePlan> plan_slices(const ChannelWork& work, const Gpu& gpu,
                                     int largest_cluster = largest_slice_cluster);

/// Returns the size of the `__shared__` arrays of a kernel's `GroupReducer`, which have a few floats
/// for each thread. A test holds it to what the compiler reports.
std::int64_t static_slice_bytes(const ChannelOptions& options);

/// Returns the most bands that a plan for so many pixels can have.
std::int64_t most_slice_bands(std::int64_t pixels);

/// Runs either pass of a group norm whose slices fit on the chip. Otherwise it does nothing and returns
/// false.
bool try_one_pass(const Call& call, const ChannelWork& work);

/// Returns the scratch memory that is enough for any alignment and any smaller batch.
std::size_t most_one_pass_bytes(const ChannelWork& work);

}  // namespace kiln::ops
