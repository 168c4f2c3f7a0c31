// The temporary memory of a call: its scratch, and the dense copies of tensors with other strides.
#include <bit>

#include <kiln/ops/copy.hpp>
#include <kiln/ops/define/call.hpp>

#include "core/fail.hpp"
#include "define/call_state.hpp"

namespace kiln::ops {

Scratch::Scratch(const Call& call, const Workspace& workspace, std::size_t bytes)
    : call_(call), data_(workspace.data), is_allocated_(workspace.data == nullptr && bytes > 0) {
  constexpr std::size_t alignment = 16;
  if (data_ != nullptr && workspace.bytes < bytes) {
    call.refuse(formatted("the workspace has {} bytes, but needs {}. workspace_bytes() tells",
                          workspace.bytes, bytes));
  }
  if (reinterpret_cast<std::uintptr_t>(data_) % alignment != 0) {
    call.refuse(formatted("the workspace is at {}, which is not a multiple of {}", data_, alignment));
  }
  if (!is_allocated_) {
    return;
  }

  const detail::ContextScope& scope = call.self().scope();
  const ScratchAllocator& allocator = call.self().kept.runtime().settings().scratch_allocator;
  data_ = allocator.allocate ? allocator.allocate(bytes, scope.stream()) : scope.allocate_in_order(bytes);
  if (data_ == nullptr) {
    fail(ErrorCode::system_failed, "{}: the scratch allocator returned null for {} bytes", call.operation(),
         bytes);
  }
}

// NOLINTNEXTLINE(bugprone-exception-escape): the allocation has made the scope already
Scratch::~Scratch() {
  if (!is_allocated_) {
    return;
  }

  const detail::ContextScope& scope = call_.self().scope();
  const ScratchAllocator& allocator = call_.self().kept.runtime().settings().scratch_allocator;
  if (allocator.release) {
    allocator.release(data_, scope.stream());
  } else {
    scope.release_in_order(data_);
  }
}

CallState::DenseCopy::DenseCopy(const Call& call, const ConstTensor& tensor)
    : memory(call, {}, tensor.size() * size_of(tensor.dtype())),
      dense(memory.as(), tensor.dtype(), tensor.shape()) {}

Tensor Call::dense_copy(const ConstTensor& tensor, Use use) const {
  CallState::DenseCopy& copied = self().copies.emplace_front(*this, tensor);
  if (use != Use::read) {
    // The caller gave it as writable.
    copied.destination = {const_cast<void*>(tensor.data()), tensor.dtype(), tensor.shape(), tensor.strides()};
  }
  if (use != Use::write) {
    copy(runtime(), {tensor, copied.dense}, stream());
  }
  return copied.dense;
}

void Call::replace_by_dense_copies(const CheckedArguments& checked, void* args) const {
  for (std::uint32_t rest = checked.needs_copy(); rest != 0; rest &= rest - 1) {
    const ArgumentSpec& argument = checked.operation().arguments[std::countr_zero(rest)];
    if (argument.type == ArgumentType::tensor) {
      Tensor& tensor = *static_cast<Tensor*>(argument.locate(args));
      tensor = dense_copy(tensor, argument.use);
    } else {
      ConstTensor& tensor = *static_cast<ConstTensor*>(argument.locate(args));
      tensor = dense_copy(tensor, argument.use);
    }
  }
}

void Call::copy_back() const {
  // Where outputs may overlap, the one that was declared last must win.
  self().copies.reverse();
  for (const CallState::DenseCopy& copied : self().copies) {
    if (copied.destination.has_value()) {
      copy(runtime(), {copied.dense, copied.destination}, stream());
    }
  }
}

}  // namespace kiln::ops
