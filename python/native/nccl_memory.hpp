// NCCL's allocator in the form that PyTorch takes. Python callbacks would need the GIL under PyTorch's lock.
#pragma once

#include "keywords.hpp"

namespace kiln::python {

/// Takes the addresses of `ncclMemAlloc` and `ncclMemFree`, and returns those of two functions that call
/// them.
Object adapt_nccl_memory(Keywords& given);

}  // namespace kiln::python
