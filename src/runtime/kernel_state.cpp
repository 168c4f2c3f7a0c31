#include "runtime/kernel_state.hpp"

#include <array>
#include <cstring>
#include <vector>

#include "core/fail.hpp"
#include "device/launch.hpp"

namespace kiln::detail {
namespace {

bool is_pointer(const Parameter& parameter) {
  return parameter.kind == ParameterKind::pointer;
}

bool is_pointer(const Argument& argument) {
  return argument.kind() == ParameterKind::pointer;
}

}  // namespace

template <class Parameters>
void KernelState::check_pointers(const ContextScope& scope, const Parameters& parameters, void** arguments) {
  const PointerCheck check(scope, runtime_.settings().check, checked_, this);
  for (std::size_t i = 0; check.is_due() && i < parameters.size(); ++i) {
    const void* pointer = nullptr;
    if (is_pointer(parameters[i])) {
      std::memcpy(static_cast<void*>(&pointer), arguments[i], sizeof pointer);
    }
    if (pointer != nullptr) {
      check.require(name_, formatted("argument {}", i + 1), pointer);
    }
  }
}

void KernelState::launch(const ContextScope& scope, const LaunchConfig& config, void** arguments,
                         const ManifestEntrySource* operation) {
  if (operation == nullptr && declared_ && PointerCheck::may_be_due(scope, runtime_.settings().check)) {
    check_pointers(scope, *declared_, arguments);
  }
  launch_function(scope, load(scope, operation, config), config, arguments, name_);
}

void KernelState::launch(const ContextScope& scope, const LaunchConfig& config,
                         std::span<const Argument> arguments) {
  argument_check_.require(*load(scope, nullptr, config).info, arguments);

  std::array<void*, 64> few;
  std::vector<void*> many(arguments.size() > few.size() ? arguments.size() : 0);
  void** const pointers = many.empty() ? few.data() : many.data();
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    pointers[i] = const_cast<void*>(arguments[i].data());  // The driver only reads them.
  }
  check_pointers(scope, arguments, pointers);
  launch(scope, config, pointers);
}

const LoadedKernel& KernelState::load(const ContextScope& scope, const ManifestEntrySource* operation,
                                      const LaunchConfig& config) {
  const LoadedKernel* const loaded =
      loaded_kernels_.find([&](const LoadedKernel& it) { return it.context == scope.id(); });
  if (loaded != nullptr) {
    return *loaded;
  }
  return loaded_kernels_.add(operation != nullptr ? fetch(scope, config, *operation)
                                                  : fetch_and_record(scope, config));
}

std::set<std::shared_ptr<LoadedBinary>> KernelState::unload() {
  loaded_kernels_.clear();
  const std::scoped_lock lock(binaries_mutex_);
  return std::exchange(binaries_, {});
}

/// A kernel is recorded for KILN_RECORD unless it is at fault itself, in which case warming it would fail
/// too.
LoadedKernel KernelState::fetch_and_record(const ContextScope& scope, const LaunchConfig& config) {
  const ProgramEntrySource entry_source(program_, {name_});
  try {
    const LoadedKernel loaded = fetch(scope, config, entry_source);
    runtime_.recorder().record(entry_source);
    return loaded;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::cache_miss || error.code() == ErrorCode::no_compiler) {
      runtime_.recorder().record(entry_source);
    }
    throw;
  }
}

LoadedKernel KernelState::fetch(const ContextScope& scope, const LaunchConfig& config,
                                const ManifestEntrySource& entry_source) {
  const GpuTarget gpu_target = runtime_.gpu_target(scope.device().capability, scope.driver().version());
  const KernelInfo* info = nullptr;
  const auto validate = [&](const Binary& candidate) {
    info = &match_signature(find_kernels(candidate, name_, [&] { return &program_.tree(); }), declared_);
    check_launch(name_, config, compiled_limits(*info, scope.device()));
  };

  const std::shared_ptr<LoadedBinary> binary =
      runtime_.binaries()
          .get({program_.inputs(name_), gpu_target, entry_source, policies::launch, validate})
          .loaded;
  {
    const std::scoped_lock lock(binaries_mutex_);
    binaries_.insert(binary);
  }
  return binary->load(scope, *info, runtime_.counters());
}

}  // namespace kiln::detail
