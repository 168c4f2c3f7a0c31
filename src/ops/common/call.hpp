#pragma once

#include <initializer_list>
#include <string_view>

#include <kiln/kernel.hpp>
#include <kiln/runtime.hpp>

#include "ops/common/shipped_kernels.hpp"
#include "runtime/access.hpp"
#include "runtime/launch_check.hpp"

namespace kiln::ops {

/// One call of an operation, inside its stream's context. Once its kernels are loaded, it takes no lock and
/// allocates nothing.
class Call {
 public:
  struct Pointer {
    std::string_view name;
    const void* address;
  };

  /// With KILN_CHECK, makes sure that the stream's GPU can use the `pointers`.
  Call(Runtime& runtime, StreamRef stream, std::string_view operation,
       std::initializer_list<Pointer> pointers)
      : runtime_(runtime), operation_(operation), scope_(detail::Access::state(runtime)->gpus(), stream) {
    if (settings().check) {
      for (const Pointer& pointer : pointers) {
        detail::check_pointer(scope_, operation, pointer.name, pointer.address);
      }
    }
  }

  [[nodiscard]] std::string_view operation() const { return operation_; }
  [[nodiscard]] const detail::Settings& settings() const {
    return detail::Access::state(runtime_)->settings();
  }
  [[nodiscard]] const detail::ContextScope& scope() const { return scope_; }
  [[nodiscard]] const detail::Device& device() const { return scope_.device(); }

  /// Launches the kernel that `variant.recipe()` names, which takes `params` as its one parameter.
  template <class Variant, class Params>
  void launch(const Variant& variant, LaunchConfig config, Params params) const {
    detail::KernelState& kernel =
        detail::Access::variants(runtime_).kernel(variant, [&]() -> detail::KernelState& {
          const Recipe recipe = variant.recipe();
          return shipped_program(runtime_, recipe.file)
              .kernel(recipe.kernel, {detail::parameter_of<Params>()});
        });

    config.early_start = true;  // every shipped kernel waits for itself
    void* argument = &params;
    kernel.launch(scope_, config, &argument);
  }

 private:
  Runtime& runtime_;
  std::string_view operation_;
  detail::ContextScope scope_;
};

}  // namespace kiln::ops
