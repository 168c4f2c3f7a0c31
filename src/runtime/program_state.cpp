#include "runtime/program_state.hpp"

#include <set>
#include <tuple>
#include <utility>

#include "compile/output/kernel_names.hpp"

namespace kiln {
namespace detail {
namespace {

/// With isolation, reading a source is held to the limits of a compile.
compile::ReadLimits read_limits(const std::optional<Isolation>& isolation) {
  return isolation ? compile::ReadLimits{isolation->time_limit, isolation->memory_limit}
                   : compile::ReadLimits();
}

}  // namespace

ProgramState::ProgramState(std::shared_ptr<RuntimeState> runtime, Source source, ProgramOptions options,
                           std::shared_ptr<SnapshotCache> reader)
    : ProgramSource(std::move(source), std::move(options), read_limits(runtime->settings().isolation),
                    runtime->binaries().disk().writable(), std::move(reader)),
      runtime_(std::move(runtime)) {}

KernelState& ProgramState::kernel(std::string_view name, const Declared& declared) {
  const std::string normal = compile::normalise_kernel_name(name);
  const std::scoped_lock lock(mutex_);
  for (auto [known, end] = kernels_.equal_range(normal); known != end; ++known) {
    if (known->second.declared() == declared) {
      return known->second;
    }
  }
  return kernels_
      .emplace(std::piecewise_construct, std::tie(normal),
               std::forward_as_tuple(*runtime_, *this, normal, declared))
      ->second;
}

ProgramState& ProgramState::with(const std::map<std::string, std::string>& defines) {
  ProgramOptions changed = options();
  for (const auto& [name, value] : defines) {
    changed.defines[name] = value;
  }
  if (changed.defines == options().defines) {
    return *this;
  }

  const std::scoped_lock lock(mutex_);
  if (!variants_.contains(defines)) {
    variants_.emplace(defines,
                      std::make_unique<ProgramState>(runtime_, source(), std::move(changed), reader()));
  }
  return *variants_.at(defines);
}

void ProgramState::unload() {
  std::set<std::shared_ptr<LoadedBinary>> released;
  {
    const std::scoped_lock lock(mutex_);
    for (auto& [name, kernel] : kernels_) {
      released.merge(kernel.unload());
    }
    for (const auto& [defines, variant] : variants_) {
      variant->unload();
    }
  }
  runtime_->binaries().drop_unshared(released);
}

}  // namespace detail

Program::Program(std::shared_ptr<detail::ProgramState> state) : state_(std::move(state)) {}

void Program::unload() const {
  state_->unload();
}

std::shared_ptr<detail::KernelState> Program::declare(std::string_view name,
                                                      const detail::Declared& parameters) const {
  return {state_, &state_->kernel(name, parameters)};  // The kernel keeps its program alive.
}

}  // namespace kiln
