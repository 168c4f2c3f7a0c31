// Cuts a call into tiles, and says in which order the kernels deal them.
#pragma once

#include <cstddef>
#include <span>

#include "ops/attention/arguments.hpp"

namespace kiln::ops {

/// Describes the tiles of the queries or of the keys of a call.
class AttentionOrder {
 public:
  /// Each tile of so many queries is an item of work.
  static AttentionOrder of_queries(const AttentionSizes& sizes, int tile_rows);

  /// Each of the `slices` of a tile of so many keys is an item of work.
  static AttentionOrder of_keys(const AttentionSizes& sizes, int tile_rows, int slices);

  /// Returns the number of items. In a packed batch there may be fewer.
  [[nodiscard]] std::int64_t items() const { return most_tiles_ * order_.heads; }

  /// Returns the most tiles that one head can have, over the whole batch.
  [[nodiscard]] std::int64_t most_tiles() const { return most_tiles_; }

  /// Returns the bytes of its schedule, which are a multiple of 16.
  [[nodiscard]] std::size_t schedule_bytes() const;

  /// Returns the order for a kernel. A null `schedule` does for a batch that is not packed.
  [[nodiscard]] TileOrder with(void* schedule) const;

 private:
  AttentionOrder(const AttentionSizes& sizes, const TileOrder& order);

  TileOrder order_;
  std::int64_t most_tiles_;
  bool is_packed_;
};

KernelName schedule_kernel();

/// Queues the kernel that fills the schedules of one or two `orders`.
void launch_schedule(const Call& call, const SequenceParams& batch, std::span<const TileOrder> orders);

}  // namespace kiln::ops
