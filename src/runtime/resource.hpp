#pragma once

#include <memory>
#include <string_view>

#include "runtime/access.hpp"

namespace kiln::detail {

/// Owns a driver object that belongs to a context, and keeps the runtime, and so that context, alive.
/// `Destroy` is the member of the driver's function table that frees it.
template <class Handle, auto Destroy>
class Resource {
 public:
  /// Calls `create(driver, &handle)` in the context of `stream`. If that fails, the error is "cannot
  /// `action`".
  template <class Create>
  Resource(Runtime& runtime, StreamRef stream, std::string_view action, Create create)
      : runtime_(Access::state(runtime)) {
    const ContextScope scope(gpus(), stream);
    const cuda::RelaxedCapture relaxed(scope.driver());
    context_ = scope.context();
    context_id_ = scope.id();
    scope.driver().check(create(scope.driver(), &handle_), action);
  }

  Resource(const Resource&) = delete;
  Resource& operator=(const Resource&) = delete;

  ~Resource() {
    if (const cuda::Driver* const driver = runtime_->driver_if_usable()) {
      driver->destroy_in(context_, context_id_, [&] { (driver->*Destroy)(handle_); });
    }
  }

  [[nodiscard]] Handle handle() const { return handle_; }
  [[nodiscard]] Gpus& gpus() const { return runtime_->gpus(); }

 private:
  std::shared_ptr<RuntimeState> runtime_;
  CUcontext context_ = nullptr;
  ContextId context_id_ = 0;
  Handle handle_{};
};

}  // namespace kiln::detail
