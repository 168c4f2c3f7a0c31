#pragma once

#include "common/status.hpp"

namespace kiln {

/// Reports bad data that was skipped. `status` may be null.
__device__ inline void raise_status(int* status, int bit) {
  if (status != nullptr) {
    atomicOr(status, bit);
  }
}

}  // namespace kiln
