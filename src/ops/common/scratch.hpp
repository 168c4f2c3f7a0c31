#pragma once

#include <cstddef>

#include <kiln/ops/common.hpp>

#include "ops/common/call.hpp"

namespace kiln::ops {

/// The scratch memory of one call: the caller's workspace, or else an allocation in the order of its stream.
class Scratch {
 public:
  /// Refuses a workspace that is too small or misaligned.
  Scratch(const detail::Settings& settings, const detail::ContextScope& scope, std::string_view operation,
          const Workspace& workspace, std::size_t bytes);
  Scratch(const Call& call, const Workspace& workspace, std::size_t bytes)
      : Scratch(call.settings(), call.scope(), call.operation(), workspace, bytes) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  [[nodiscard]] float* floats() const { return static_cast<float*>(data_); }

 private:
  const ScratchAllocator& allocator_;
  const detail::ContextScope& scope_;
  void* data_;
  bool is_allocated_;
};

}  // namespace kiln::ops
