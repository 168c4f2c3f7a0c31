// Makes the stand-in driver run what the harness's NVRTC compiled.
#include <cstdio>
#include <cstdlib>

#include "harness/block.hpp"
#include "harness/library.hpp"
#include "stand_in/world.hpp"

namespace harness {
namespace {

void run_grid(const stand_in::Launch& launch) {
  const Library library(launch.image);
  const Entry& kernel = library.entry(launch.symbol);
  const CUlaunchConfig& config = launch.config;
  const Index grid_size{config.gridDimX, config.gridDimY, config.gridDimZ};
  const Index block_size{config.blockDimX, config.blockDimY, config.blockDimZ};
  const stand_in::Block shared(config.sharedMemBytes, launch.device);  // guarded, like device memory

  for (unsigned z = 0; z < grid_size.z; ++z) {
    for (unsigned y = 0; y < grid_size.y; ++y) {
      for (unsigned x = 0; x < grid_size.x; ++x) {
        if (!run_block(kernel, launch.arguments, {x, y, z}, block_size, grid_size,
                       {reinterpret_cast<char*>(shared.address), shared.size})) {
          std::fprintf(stderr, "block %u, %u, %u waits at a shuffle that some of its lanes never reach\n", x,
                       y, z);
          std::abort();
        }
      }
    }
  }
}

[[maybe_unused]] const bool installed = [] {
  const stand_in::Entry world;
  world->machine.on_launch = run_grid;
  if (std::getenv("STAND_IN_GPUS") == nullptr) {
    // From sm_90 on, operations choose clusters, whose blocks run at the same time.
    world->machine.gpus = {80};
  }
  return true;
}();

}  // namespace
}  // namespace harness
