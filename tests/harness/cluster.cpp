// There is one copy of the kernel's shared memory, which the blocks of a cluster take turns in.
#include "harness/cluster.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <string>

namespace harness {
namespace {

class Cluster {
 public:
  Cluster(const Grid& grid, Index first)
      : first_(first),
        shared_{std::span(grid.kernel.shared_begin, grid.kernel.shared_end), grid.dynamic_shared} {
    current = this;
    for (const std::span<char> part : shared_) {
      std::ranges::fill(part, '\xff');
    }
    for (unsigned block = 0; block < grid.cluster_blocks; ++block) {
      blocks_.emplace_back(
          grid, Index{first.x + block, first.y, first.z},
          [](const float* shared, unsigned to, float value) { current->store(shared, to, value); });
      put_aside(set_aside_.emplace_back());
    }
  }

  void run() {
    while (!std::ranges::all_of(blocks_, &Block::is_finished)) {
      bool has_moved = false;
      for (unsigned block = 0; block < blocks_.size(); ++block) {
        bring_in(block);
        openings_ = std::ranges::min_element(blocks_, {}, &Block::arrivals)->arrivals();
        has_moved = blocks_[block].run(openings_) || has_moved;
      }
      if (!has_moved) {
        stop("waits at a shuffle that some of its lanes never reach, or at such a barrier");
      }
    }
  }

 private:
  /// The static and the dynamic part.
  using Contents = std::array<std::string, 2>;

  /// The stand-in driver runs one launch at a time.
  static inline Cluster* current = nullptr;

  void put_aside(Contents& contents) const {
    for (std::size_t part = 0; part < shared_.size(); ++part) {
      contents.at(part).assign(shared_.at(part).begin(), shared_.at(part).end());
    }
  }

  void bring_in(unsigned block) {
    if (block != resident_) {
      put_aside(set_aside_[resident_]);
      for (std::size_t part = 0; part < shared_.size(); ++part) {
        std::ranges::copy(set_aside_[block].at(part), shared_.at(part).begin());
      }
      resident_ = block;
    }
  }

  void store(const float* shared, unsigned block, float value) {
    if (block >= blocks_.size() || openings_ == 0 || blocks_[block].is_finished()) {
      stop("writes to a block that may not be running");
    }

    const char* const address = reinterpret_cast<const char*>(shared);
    for (std::size_t part = 0; part < shared_.size(); ++part) {
      const std::span<char> memory = shared_.at(part);
      if (!std::less()(address, memory.data()) && std::less()(address, memory.data() + memory.size())) {
        char* const start = block == resident_ ? memory.data() : set_aside_[block].at(part).data();
        std::memcpy(start + (address - memory.data()), &value, sizeof value);
        return;
      }
    }
    stop("writes to another block outside its shared memory");
  }

  [[noreturn]] void stop(const char* fault) const {
    std::fprintf(stderr, "block %u, %u, %u %s\n", first_.x + resident_, first_.y, first_.z, fault);
    std::abort();
  }

  Index first_;
  std::array<std::span<char>, 2> shared_;
  std::deque<Block> blocks_;
  std::vector<Contents> set_aside_;
  unsigned resident_ = 0;
  int openings_ = 0;  // of the cluster's barrier
};

}  // namespace

void run_cluster(const Grid& grid, Index first) {
  Cluster(grid, first).run();
}

}  // namespace harness
