#include "nccl_memory.hpp"

namespace kiln::python {
namespace {

int (*nccl_allocate)(void**, std::size_t) = nullptr;
int (*nccl_free)(void*) = nullptr;

/// PyTorch has made the device current, and takes null for a lack of memory.
void* allocate_with_nccl(std::size_t bytes, int /*device*/, void* /*stream*/) {
  void* memory = nullptr;
  return nccl_allocate(&memory, bytes) == 0 ? memory : nullptr;
}

void free_with_nccl(void* memory, std::size_t /*bytes*/, int /*device*/, void* /*stream*/) {
  nccl_free(memory);
}

}  // namespace

Object adapt_nccl_memory(Keywords& given) {
  nccl_allocate = reinterpret_cast<decltype(nccl_allocate)>(address_of(given.object("allocate")));
  nccl_free = reinterpret_cast<decltype(nccl_free)>(address_of(given.object("free")));
  return build("(NN)", PyLong_FromVoidPtr(reinterpret_cast<void*>(allocate_with_nccl)),
               PyLong_FromVoidPtr(reinterpret_cast<void*>(free_with_nccl)));
}

}  // namespace kiln::python
