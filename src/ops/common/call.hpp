#pragma once

#include <initializer_list>
#include <string_view>
#include <utility>

#include <kiln/kernel.hpp>
#include <kiln/runtime.hpp>

#include "ops/common/call_problem.hpp"
#include "ops/common/check.hpp"
#include "ops/common/shipped_kernels.hpp"
#include "runtime/access.hpp"
#include "runtime/launch_check.hpp"
#include "runtime/occupancy.hpp"

namespace kiln::ops {

/// Every shipped kernel waits for the one in front by itself, and so may start early. One whose blocks must
/// all be resident and evenly spread does not, since they would be placed around that one's.
enum class Start : bool { early, in_turn };

/// For a call that waits for its stream, which would spoil a capture.
inline void refuse_capture(const Check& check, const detail::ContextScope& scope) {
  if (scope.is_capturing()) {
    check.refuse(
        "it waits for its stream, and so cannot be called while that is being captured into a graph");
  }
}

/// One call of an operation, inside its stream's context. Once its kernels are loaded, it takes no lock and
/// allocates nothing.
class Call {
 public:
  struct Pointer {
    std::string_view name;
    const void* address;
  };

  /// With KILN_CHECK, makes sure that the stream's GPU can use the `pointers`.
  Call(Runtime& runtime, StreamRef stream, CallProblem problem, std::initializer_list<Pointer> pointers)
      : runtime_(runtime),
        problem_(std::move(problem)),
        scope_(detail::Access::state(runtime)->gpus(), stream) {
    if (settings().check) {
      for (const Pointer& pointer : pointers) {
        detail::check_pointer(scope_, operation(), pointer.name, pointer.address);
      }
    }
  }

  [[nodiscard]] std::string_view operation() const { return problem_.operation(); }
  [[nodiscard]] const detail::Settings& settings() const { return state().settings(); }
  [[nodiscard]] detail::RuntimeState& state() const { return *detail::Access::state(runtime_); }
  [[nodiscard]] const detail::ContextScope& scope() const { return scope_; }
  [[nodiscard]] const detail::Device& device() const { return scope_.device(); }

  /// Adds the problem to KILN_RECORD's manifest, as any launch does.
  void record() const {
    if (settings().record) {
      problem_.once_in(detail::Access::variants(runtime_), [this] { state().recorder().record(problem_); });
    }
  }

  /// Launches the kernel that `variant.recipe()` names, which takes `params` as its one parameter.
  template <class Variant, class Params>
  void launch(const Variant& variant, LaunchConfig config, const Params& params,
              Start start = Start::early) const {
    config.early_start = start == Start::early;
    void* argument = const_cast<Params*>(&params);  // which the driver only reads
    kernel_of<Params>(variant).launch(scope_, config, &argument, &problem_);
  }

  /// Has that kernel ready to be launched.
  template <class Params, class Variant>
  void load(const Variant& variant) const {
    kernel_of<Params>(variant).load(scope_, &problem_);
  }

  /// How many of its clusters, or else of its blocks, the GPU runs at once.
  template <class Params, class Variant>
  [[nodiscard]] std::int64_t resident_clusters(const Variant& variant, const LaunchConfig& config) const {
    return detail::resident_clusters(scope_, kernel_of<Params>(variant).load(scope_, &problem_), config);
  }

 private:
  template <class Params, class Variant>
  [[nodiscard]] detail::KernelState& kernel_of(const Variant& variant) const {
    record();
    return detail::Access::variants(runtime_).kernel(variant, [&]() -> detail::KernelState& {
      const Recipe recipe = variant.recipe();
      return shipped_program(runtime_, recipe.file).kernel(recipe.kernel, detail::declared<void(Params)>());
    });
  }

  Runtime& runtime_;
  CallProblem problem_;
  detail::ContextScope scope_;
};

}  // namespace kiln::ops
