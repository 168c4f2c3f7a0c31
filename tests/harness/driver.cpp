// Makes the stand-in driver run what the harness's NVRTC compiled.
#include <cstdio>
#include <cstdlib>
#include <span>

#include "harness/cluster.hpp"
#include "harness/library.hpp"
#include "stand_in/world.hpp"

namespace harness {
namespace {

unsigned cluster_blocks(const CUlaunchConfig& config) {
  for (const CUlaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
      return attribute.value.clusterDim.x;
    }
  }
  return 1;
}

void run_grid(const stand_in::Launch& launch) {
  const Library library(launch.image);
  const CUlaunchConfig& config = launch.config;
  const stand_in::Block shared(config.sharedMemBytes, launch.device);  // guarded, like device memory
  const Grid grid{library.entry(launch.symbol),
                  launch.arguments,
                  {config.gridDimX, config.gridDimY, config.gridDimZ},
                  {config.blockDimX, config.blockDimY, config.blockDimZ},
                  cluster_blocks(config),
                  {reinterpret_cast<char*>(shared.address), shared.size}};

  const long shared_bytes = grid.kernel.shared_end - grid.kernel.shared_begin + config.sharedMemBytes;
  if (shared_bytes > stand_in::max_shared_bytes(launch.capability)) {
    std::fprintf(stderr, "%ld bytes of shared memory are too many for sm_%d\n", shared_bytes,
                 launch.capability);
    std::abort();
  }

  for (unsigned z = 0; z < grid.size.z; ++z) {
    for (unsigned y = 0; y < grid.size.y; ++y) {
      for (unsigned x = 0; x < grid.size.x; x += grid.cluster_blocks) {
        run_cluster(grid, {x, y, z});
      }
    }
  }
}

[[maybe_unused]] const bool installed = [] {
  const stand_in::Entry world;
  world->machine.on_launch = run_grid;
  return true;
}();

}  // namespace
}  // namespace harness
