#include "deploy/gpu_targets.hpp"

#include <algorithm>
#include <optional>
#include <set>

#include "compile/options/arch_list.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace kiln::deploy {
namespace {

using compile::Capability;
using compile::Output;
using compile::Target;
using compile::Version;

std::string list_names(const std::set<Capability>& capabilities) {
  std::vector<std::string> names;
  for (const Capability capability : capabilities) {
    names.push_back(Target{capability}.name());
  }
  return join(names, ", ");
}

const detail::Gpus& present_gpus(detail::RuntimeState& runtime) {
  try {
    return runtime.gpus();
  } catch (const Error& error) {
    fail(error.code(), "{}. To compile without a GPU, name an architecture, as in --arch 9.0", error.what());
  }
}

class TargetResolver {
 public:
  TargetResolver(detail::RuntimeState& runtime, const WarmOptions& options, std::optional<Version> driver)
      : runtime_(runtime),
        options_(options),
        driver_(driver),
        needs_compiler_(!options.check_only && (options.push || !runtime.binaries().remote().has_server())) {
    try {
      compiler_ = &runtime.compiler(driver);
    } catch (const Error& error) {
      compiler_error_ = std::current_exception();
      if (needs_compiler_ && options.driver.empty()) {
        throw;
      }
      if (needs_compiler_) {
        fail(error.code(), "there is no compiler whose output the driver {} could load. {}", options.driver,
             error.what());
      }
    }
  }

  /// Returns the GPUs that the compiler knows. A check without one asks the newest NVRTC that filled a cache.
  [[nodiscard]] std::vector<Capability> compilers_gpus() const {
    if (compiler_ != nullptr) {
      return compiler_->support(std::nullopt).capabilities;
    }
    const std::vector<detail::CacheLocation> locations = runtime_.binaries().disk().list_locations();
    return locations.empty()
               ? compile::known_capabilities()
               : compile::known_support(std::ranges::max(locations, {}, &detail::CacheLocation::nvrtc).nvrtc)
                     .capabilities;
  }

  /// Returns the GPUs that "all" stands for: those that both the compiler and the driver know.
  [[nodiscard]] std::set<Capability> all_gpus() const {
    std::set<Capability> gpus;
    for (const Capability gpu : compilers_gpus()) {
      if (gpu >= compile::oldest_capability && (!driver_ || *driver_ >= compile::first_release_with(gpu))) {
        gpus.insert(gpu);
      }
    }
    return gpus;
  }

  /// Refuses a named GPU that neither kiln nor the compiler knows, since that is most likely a typing error.
  void require_known(Capability gpu) const {
    if (const Version needed = compile::first_release_with(gpu); driver_ && *driver_ < needed) {
      fail(ErrorCode::unsupported_architecture,
           "a driver that supports CUDA {} could not load code for {}, which needs CUDA {}", driver_->text(),
           Target{gpu}.name(), needed.text());
    }

    const std::vector<Capability> known = compile::known_capabilities();
    if (std::ranges::count(known, gpu) == 0 && !all_gpus().contains(gpu)) {
      std::set<Capability> choices = all_gpus();
      choices.insert(known.begin(), known.end());
      fail(ErrorCode::unsupported_architecture,
           "{} is not an architecture that kiln supports. It supports {}", Target{gpu}.name(),
           list_names(choices));
    }
  }

  void add_gpu(Capability gpu) {
    const detail::GpuTarget gpu_target = runtime_.gpu_target(gpu, driver_);
    if (gpu_target.compiler == nullptr && needs_compiler_) {
      std::rethrow_exception(gpu_target.compiler_error);
    }
    add(gpu_target);
  }

  void add_target(const Target& target) {
    if (compiler_ != nullptr && !compiler_->support(target.capability).has(target)) {
      fail(ErrorCode::unsupported_architecture,
           "NVRTC {} has no target {}. It has {}, with the suffix a from sm_90 on and, since NVRTC 12.9, f "
           "from sm_100 on",
           compiler_->files().version.text(), target.name(), list_names(all_gpus()));
    }
    add({target.capability, driver_, target, true, compiler_, compiler_error_});
  }

  std::vector<detail::GpuTarget> take() && { return std::move(gpu_targets_); }

 private:
  void add(detail::GpuTarget gpu_target) {
    if (options_.ptx) {
      gpu_target.target.output = Output::ptx;
      gpu_target.is_exact = true;
    }
    // A check does not take PTX for the cubin that warming would have made.
    gpu_target.takes_ptx =
        gpu_target.is_exact || (gpu_target.takes_ptx && gpu_target.target.output == Output::ptx);
    if (driver_ && compiler_ != nullptr &&
        !can_load(*driver_, gpu_target.target.output, compiler_->files().version)) {
      fail(ErrorCode::unsupported_architecture,
           "a driver that supports CUDA {} could not load {} from NVRTC {}. Leave PTX out, or use an older "
           "NVRTC",
           driver_->text(), gpu_target.target.name(), compiler_->files().version.text());
    }
    gpu_targets_.push_back(std::move(gpu_target));
  }

  detail::RuntimeState& runtime_;
  const WarmOptions& options_;
  std::optional<Version> driver_;
  bool needs_compiler_;  // Neither a check does, nor a warming that may fetch everything.
  compile::Compiler* compiler_ = nullptr;
  std::exception_ptr compiler_error_;
  std::vector<detail::GpuTarget> gpu_targets_;
};

}  // namespace

std::vector<detail::GpuTarget> resolve_gpu_targets(detail::RuntimeState& runtime,
                                                   const WarmOptions& options) {
  const compile::ArchList named = compile::parse_arch_list(options.arch);
  auto driver =
      options.driver.empty() ? std::nullopt : std::optional(cuda::parse_driver_version(options.driver));
  std::set<Capability> gpus;
  if (named.native) {
    const detail::Gpus& present = present_gpus(runtime);
    driver = driver.value_or(present.driver().version());
    std::ranges::transform(present.devices(), std::inserter(gpus, gpus.end()), &detail::Device::capability);
  }

  TargetResolver resolver(runtime, options, driver);
  for (const Capability gpu : gpus) {
    resolver.add_gpu(gpu);
  }
  for (const Capability gpu : named.gpus) {
    resolver.require_known(gpu);
    resolver.add_gpu(gpu);
  }
  for (const Capability gpu : named.all ? resolver.all_gpus() : std::set<Capability>()) {
    resolver.add_gpu(gpu);
  }
  for (const Target& target : named.targets) {
    resolver.require_known(target.capability);
    resolver.add_target(target);
  }
  return std::move(resolver).take();
}

}  // namespace kiln::deploy
