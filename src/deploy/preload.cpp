// A preload works in steps, each of which passes the runtime's preload limiter and delays the process's exit.
// Shutting down or exiting waits for the steps under way and refuses later ones, so no step touches a
// runtime, a driver or a host that is going away.
#include "deploy/preload.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include <kiln/ops/define/call.hpp>

#include "core/parallel.hpp"
#include "deploy/preload_status.hpp"
#include "deploy/required_binaries.hpp"
#include "platform/exit.hpp"
#include "runtime/access.hpp"

namespace kiln {
namespace deploy {
namespace {

/// The driver loads one binary at a time, so more threads than this only get in each other's way.
constexpr int most_loading_threads = 2;

class Preloader {
 public:
  Preloader(Runtime& runtime, const Manifest& manifest, PreloadOptions options,
            std::shared_ptr<PreloadStatus> status)
      : runtime_(runtime),
        state_(*detail::Access::state(runtime)),
        manifest_(manifest),
        options_(std::move(options)),
        status_(std::move(status)) {
    if (options_.devices.empty() && options_.contexts.empty()) {
      options_.devices = {state_.settings().device};
    }
  }

  // NOLINTNEXTLINE(bugprone-exception-escape): a lock throws only after a fork or within an exit
  void run() noexcept {
    PreloadResult rest{"the rest"};
    try {
      const std::vector<Task> tasks = plan();
      const int jobs = state_.settings().compile_jobs;
      const std::vector<Task> missing =
          leftovers_of(tasks, std::min(jobs, most_loading_threads),
                       [&](const Task& it) { return load(it, detail::policies::preload_if_cached); });
      for (const auto& [gpu, group] : groups_) {
        prepare_operations(group);
      }
      leftovers_of(missing, jobs, [&](const Task& it) { return load(it, detail::policies::preload); });
    } catch (const std::exception& error) {
      rest.error = error.what();
      rest.exception = std::current_exception();
    }
    status_->finish(std::move(rest));
  }

 private:
  /// The contexts on one kind of GPU, and the binaries for that kind.
  struct GpuGroup {
    std::vector<CUcontext> contexts;
    std::optional<RequiredBinaries> list;
  };

  struct Task {
    const RequiredBinary* required;
    const GpuGroup* group;
  };

  void step(const std::function<void()>& work) {
    if (status_->is_cancelled()) {
      fail(ErrorCode::shut_down, "the preload was cancelled");
    }
    state_.binaries().preload_limiter().run([&] {
      const platform::ExitDelay delay;
      work();
    });
  }

  /// Runs `work` as a step, and reports its error or, if it returns true, its success. Returns whether there
  /// was a report. Only a shutdown ends the whole preload.
  bool attempt(std::string name, const std::function<bool()>& work) {
    bool has_result = true;
    step([&] {
      PreloadResult result{std::move(name)};
      try {
        has_result = work();
      } catch (const Error& error) {
        if (error.code() == ErrorCode::shut_down) {
          throw;
        }
        result.error = error.what();
        result.exception = std::current_exception();
      }
      if (has_result) {
        status_->report(result, state_.logger());
      }
    });
    return has_result;
  }

  std::vector<Task> plan() {
    for (const int device : options_.devices) {
      add_context(formatted("GPU {}", device),
                  [&] { return detail::ContextScope(state_.gpus(), StreamRef::legacy(device)); });
    }
    for (CUcontext context : options_.contexts) {
      add_context(formatted("the context {}", static_cast<void*>(context)), [&] {
        if (context == nullptr) {
          fail(ErrorCode::invalid_argument, "PreloadOptions::contexts has a null context");
        }
        return detail::ContextScope(state_.gpus(), context);
      });
    }

    std::vector<Task> tasks;
    step([&] {
      for (auto& [gpu, group] : groups_) {
        RequiredBinaries& list =
            group.list.emplace(std::vector{state_.gpu_target(gpu, state_.gpus().driver().version())});
        list.add_manifest(runtime_, manifest_);
        for (const RequiredBinary& required : list.binaries()) {
          tasks.push_back({&required, &group});
        }
      }
    });
    status_->add_to_total(tasks.size() + preparations().size() * groups_.size());
    return tasks;
  }

  /// Returns one operation of the manifest for each distinct `prepare` function.
  [[nodiscard]] std::vector<const ops::Operation*> preparations() const {
    std::vector<const ops::Operation*> operations;
    for (const auto& [operation, problem] : ResolvedManifest::of(manifest_).problems) {
      if (operation->prepare != nullptr &&
          std::ranges::count(operations, operation->prepare, &ops::Operation::prepare) == 0) {
        operations.push_back(operation);
      }
    }
    return operations;
  }

  void prepare_operations(const GpuGroup& group) {
    for (const ops::Operation* const operation : preparations()) {
      attempt(std::string(operation->needs_cublaslt ? "cuBLASLt" : operation->name), [&] {
        for (CUcontext context : group.contexts) {
          const detail::ContextScope scope(state_.gpus(), context);
          operation->prepare(ops::Call(runtime_, {}, operation->name));
        }
        return true;
      });
    }
  }

  template <class Enter>
  void add_context(std::string name, Enter enter) {
    attempt(std::move(name), [&] {
      const detail::ContextScope scope = enter();
      reserve_scratch(scope);
      groups_[scope.device().capability].contexts.push_back(scope.context());
      return false;
    });
  }

  void reserve_scratch(const detail::ContextScope& scope) const {
    const detail::Device& device = scope.device();
    const ops::Gpu gpu{device.capability.major, device.capability.minor, device.multiprocessors};
    std::size_t bytes = 0;
    for (const auto& [operation, problem] : ResolvedManifest::of(manifest_).problems) {
      if (operation->usual_scratch_bytes != nullptr) {
        bytes = std::max(bytes, operation->usual_scratch_bytes(problem, gpu));
      }
    }
    if (bytes > 0 && !state_.settings().scratch_allocator.allocate) {
      scope.reserve_scratch(bytes);
    }
  }

  /// Loads a binary's kernels into each of its contexts. Returns false if the policy leaves it for later.
  bool load(const Task& task, const detail::CachePolicy& policy) {
    return attempt(task.required->name(), [&] {
      const auto [found, kernels] = task.required->get(state_.binaries(), policy);
      if (!found.loaded) {
        return false;
      }

      for (CUcontext context : task.group->contexts) {
        const detail::ContextScope scope(state_.gpus(), context);
        for (const KernelInfo* const kernel : kernels) {
          found.loaded->load(scope, *kernel, state_.counters());
        }
      }
      return true;
    });
  }

  Runtime& runtime_;
  detail::RuntimeState& state_;
  Manifest manifest_;
  PreloadOptions options_;
  std::shared_ptr<PreloadStatus> status_;
  std::map<cuda::Capability, GpuGroup> groups_;
};

}  // namespace

Preload preload_for(const void* caller, Runtime& runtime, const Manifest& manifest, PreloadOptions options) {
  platform::watch_process();
  auto status = std::make_shared<PreloadStatus>(std::exchange(options.on_progress, {}));
  const auto preloader = std::make_shared<Preloader>(runtime, manifest, std::move(options), status);
  detail::Access::threads(runtime).start([preloader] { preloader->run(); }, caller);
  return detail::Access::wrap<Preload>(std::move(status));
}

}  // namespace deploy

Preload preload(Runtime& runtime, const Manifest& manifest, PreloadOptions options) {
  return deploy::preload_for(KILN_RETURN_ADDRESS(), runtime, manifest, std::move(options));
}

}  // namespace kiln
