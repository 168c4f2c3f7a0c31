#include "ops/optim/rounding_seed.hpp"

#include <array>
#include <atomic>
#include <limits>

namespace kiln::ops {
namespace {

/// Counts a runtime's calls on each GPU, so that replicas of a model get the same seeds.
struct CallCounts {
  explicit CallCounts(const Call& /*call*/) {}

  std::array<std::atomic<unsigned>, 256> by_device = {};
};

}  // namespace

int seed_without_step(const Call& call, const ListOptions& options) {
  bool is_needed = false;
  for (int slot = 0; slot < max_lists; ++slot) {
    is_needed = is_needed || options.rounds_stochastically(slot);
  }
  if (!is_needed) {
    return 0;
  }

  if (call.is_capturing()) {
    call.refuse(
        "in a graph, 16-bit parameters or state need a step that is counted on the device, to seed their "
        "rounding");
  }
  auto& counts = call.state<CallCounts>().by_device;
  const unsigned count = counts.at(static_cast<std::size_t>(call.device()) % counts.size())++;
  return -static_cast<int>(count % std::numeric_limits<int>::max());
}

}  // namespace kiln::ops
