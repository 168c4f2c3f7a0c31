#include "runtime/kernel_state.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "runtime/program_state.hpp"
#include "runtime/runtime_state.hpp"
#include "runtime/signature.hpp"

namespace kiln::detail {
namespace {

/// The limits that are known before loading.
LaunchLimits compiled_limits(const KernelInfo& kernel, const Device& device) {
  const int max_threads =
      kernel.max_threads > 0 ? std::min(kernel.max_threads, max_block_threads) : max_block_threads;
  return {max_threads, kernel.shared_bytes, device.max_shared_bytes};
}

/// The driver's limits, which also account for registers. The limit on dynamic shared memory belongs to the
/// function, so it is raised once, as far as it goes: were it set per launch, threads would lower each
/// other's.
LaunchLimits raise_limits(const cuda::Driver& driver, CUfunction function, const Device& device) {
  constexpr std::string_view action = "prepare a kernel";
  LaunchLimits limits{0, 0, device.max_shared_bytes};
  driver.check(
      driver.function_get_attribute(&limits.max_threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function),
      action);
  driver.check(driver.function_get_attribute(&limits.static_shared_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                                             function),
               action);
  driver.check(driver.function_set_attribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                             limits.max_shared_bytes - limits.static_shared_bytes),
               action);
  return limits;
}

/// Code for an older GPU has no way to wait, and an older driver cannot capture an early start in a graph.
bool can_start_early(const cuda::Driver& driver, CUfunction function) {
  constexpr int first_architecture = 90;
  int architecture = 0;
  driver.check(driver.function_get_attribute(&architecture, CU_FUNC_ATTRIBUTE_PTX_VERSION, function),
               "prepare a kernel");
  return architecture >= first_architecture && driver.version() >= cuda::Version{12, 3};
}

}  // namespace

void launch_function(const ContextScope& scope, const LoadedFunction& function, const LaunchConfig& config,
                     void** arguments, std::string_view name) {
  std::array<CUlaunchAttribute, 2> attributes;
  unsigned count = 0;
  if (uses_clusters(config)) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attributes[count++].value.clusterDim = {static_cast<unsigned>(config.cluster.x),
                                            static_cast<unsigned>(config.cluster.y),
                                            static_cast<unsigned>(config.cluster.z)};
  }
  if (config.early_start && function.can_start_early) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attributes[count++].value.programmaticStreamSerializationAllowed = 1;
  }

  const CUlaunchConfig launch{
      .gridDimX = static_cast<unsigned>(config.grid.x),
      .gridDimY = static_cast<unsigned>(config.grid.y),
      .gridDimZ = static_cast<unsigned>(config.grid.z),
      .blockDimX = static_cast<unsigned>(config.block.x),
      .blockDimY = static_cast<unsigned>(config.block.y),
      .blockDimZ = static_cast<unsigned>(config.block.z),
      .sharedMemBytes = static_cast<unsigned>(config.shared_bytes),
      .hStream = scope.stream(),
      .attrs = attributes.data(),
      .numAttrs = count,
  };
  if (const CUresult result = scope.driver().launch(&launch, function.handle, arguments, nullptr);
      result != CUDA_SUCCESS) {
    scope.driver().raise(result, "launch " + std::string(name));
  }
}

KernelState::KernelState(ProgramState& program, std::string name, std::vector<Parameter> declared)
    : runtime_(program.runtime()),
      program_(program),
      name_(std::move(name)),
      declared_(std::move(declared)) {}

void KernelState::launch(const ContextScope& scope, const LaunchConfig& config, void** arguments) {
  if (runtime_.settings().check) {
    check_pointers(scope, arguments);
  }
  const Resident& resident = resident_in(scope, config);
  check_launch(name_, config, resident.limits);
  launch_function(scope, resident.function, config, arguments, name_);
}

const KernelInfo& KernelState::load(const ContextScope& scope) {
  return *resident_in(scope, {}).info;
}

const KernelState::Resident& KernelState::resident_in(const ContextScope& scope, const LaunchConfig& config) {
  const Resident* const resident =
      residents_.find([&](const Resident& it) { return it.context == scope.id(); });
  return resident != nullptr ? *resident : make_resident(scope, config);
}

const KernelState::Resident& KernelState::make_resident(const ContextScope& scope,
                                                        const LaunchConfig& config) {
  const cuda::Driver& driver = scope.driver();
  const Device& device = scope.device();
  compile::Compiler& compiler = runtime_.compiler(driver.version());
  const compile::Target target =
      compile::choose_target(device.capability, compiler.support(device.capability), driver.version());

  const KernelInfo* info = nullptr;
  SharedBinary& binary =
      program_.acquire(program_.request(compiler, target, name_, [&](const Binary& candidate) {
        info = &match_signature(find_kernels(candidate, name_, program_.tree()), declared_);
        check_launch(name_, config, compiled_limits(*info, device));
      }));

  const cuda::RelaxedCapture relaxed(driver);
  CUfunction function = binary.load(driver, *info);
  return residents_.add({scope.id(),
                         {function, can_start_early(driver, function)},
                         raise_limits(driver, function, device),
                         info});
}

void KernelState::check_pointers(const ContextScope& scope, void** arguments) const {
  for (std::size_t i = 0; i < declared_.size(); ++i) {
    if (declared_[i].kind == ParameterKind::pointer) {
      const void* pointer = nullptr;
      std::memcpy(static_cast<void*>(&pointer), arguments[i], sizeof pointer);
      check_pointer(scope, name_, "argument " + std::to_string(i + 1), pointer);
    }
  }
}

void launch(KernelState& kernel, const LaunchConfig& config, void** arguments) {
  kernel.launch(ContextScope(kernel.runtime().gpus(), config.stream), config, arguments);
}

const KernelInfo& load(KernelState& kernel, StreamRef stream) {
  return kernel.load(ContextScope(kernel.runtime().gpus(), stream));
}

}  // namespace kiln::detail
