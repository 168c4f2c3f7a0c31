#include "ops/common/scratch.hpp"

#include "ops/common/check.hpp"

namespace kiln::ops {

Scratch::Scratch(const detail::Settings& settings, const detail::ContextScope& scope,
                 std::string_view operation, const Workspace& workspace, std::size_t bytes)
    : allocator_(settings.scratch_allocator),
      scope_(scope),
      data_(workspace.data),
      is_allocated_(workspace.data == nullptr && bytes > 0) {
  constexpr std::size_t alignment = 16;
  const Check check(operation);
  if (workspace.data != nullptr && workspace.bytes < bytes) {
    check.refuse("the workspace has {} bytes, but needs {}. workspace_bytes() tells", workspace.bytes, bytes);
  }
  check.aligned("the workspace", workspace.data, alignment);

  if (is_allocated_) {
    data_ = allocator_.allocate ? allocator_.allocate(bytes, scope.stream()) : scope.allocate_in_order(bytes);
    if (data_ == nullptr) {
      fail(ErrorCode::system_failed, "{}: the scratch allocator returned null for {} bytes", operation,
           bytes);
    }
  }
}

Scratch::~Scratch() {
  if (!is_allocated_) {
    return;
  }
  if (allocator_.release) {
    allocator_.release(data_, scope_.stream());
  } else {
    scope_.release_in_order(data_);
  }
}

}  // namespace kiln::ops
