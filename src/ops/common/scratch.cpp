#include "ops/common/scratch.hpp"

#include "ops/common/check.hpp"

namespace kiln::ops {

Scratch::Scratch(const Call& call, const Workspace& workspace, std::size_t bytes)
    : call_(call), data_(workspace.data), is_allocated_(workspace.data == nullptr && bytes > 0) {
  constexpr std::size_t alignment = 16;
  const Check check(call.operation());
  if (workspace.data != nullptr && workspace.bytes < bytes) {
    check.refuse("the workspace has {} bytes, but needs {}. workspace_bytes() tells", workspace.bytes, bytes);
  }
  if (!is_aligned(workspace.data, alignment)) {
    check.refuse("the workspace at {} is not aligned to {} bytes", workspace.data, alignment);
  }

  if (is_allocated_) {
    const ScratchAllocator& allocator = call.settings().scratch_allocator;
    data_ = allocator.allocate ? allocator.allocate(bytes, call.scope().stream())
                               : call.scope().allocate_in_order(bytes);
    if (data_ == nullptr) {
      fail(ErrorCode::system_failed, "{}: the scratch allocator returned null for {} bytes", call.operation(),
           bytes);
    }
  }
}

Scratch::~Scratch() {
  if (!is_allocated_) {
    return;
  }
  if (const ScratchAllocator& allocator = call_.settings().scratch_allocator; allocator.release) {
    allocator.release(data_, call_.scope().stream());
  } else {
    call_.scope().release_in_order(data_);
  }
}

}  // namespace kiln::ops
