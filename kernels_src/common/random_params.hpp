// The host tells kernels which random numbers to draw in this struct, and both compile this file.
#pragma once

namespace kiln {

struct RandomParams {
  /// This is null, or a seed and an offset in device memory, which are added to the next two.
  const long long* state;
  unsigned long long seed;
  unsigned long long offset;
};

}  // namespace kiln
