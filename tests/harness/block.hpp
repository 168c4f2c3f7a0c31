#pragma once

#include <span>
#include <vector>

#include "harness/device/interface.hpp"

namespace harness {

/// What all blocks of a launch have in common.
struct Grid {
  const Entry& kernel;
  void** arguments;
  Index size;
  Index block_size;
  unsigned cluster_blocks;
  std::span<char> dynamic_shared;
};

struct Thread;

/// One block of a kernel, with a fiber per thread.
///
/// The schedule is the least kind that a GPU may choose: each warp runs for as long as it can before the next
/// one starts, from the first warp in even blocks and from the last in odd ones. A background copy spoils its
/// destination at once, and arrives only when it is waited for. So a read that nothing orders after its write
/// sees the wrong value every time.
class Block {
 public:
  Block(const Grid& grid, Index index, void (*store_in_block)(const float*, unsigned, float));
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block();

  /// For as long as it can, given that the cluster's barrier has opened so many times. Returns whether any
  /// thread moved.
  bool run(int openings);

  [[nodiscard]] bool is_finished() const;

  /// How often all its threads that are left have arrived at the cluster's barrier.
  [[nodiscard]] int arrivals() const;

 private:
  const Services** kernels_services_;
  Services services_;
  std::vector<Thread> threads_;
};

}  // namespace harness
