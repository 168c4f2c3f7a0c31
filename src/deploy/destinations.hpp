#pragma once

#include <vector>

#include <kiln/warm.hpp>

#include "compile/compiler.hpp"
#include "runtime/runtime_state.hpp"

namespace kiln::deploy {

/// One kind of GPU to warm for.
struct Destination {
  cuda::Capability gpu;  ///< what operations choose their kernels by
  compile::Target target;

  bool operator==(const Destination&) const = default;
};

struct Destinations {
  compile::Compiler& compiler;
  std::vector<Destination> list;
};

/// Resolves `options.arch` and `options.ptx`. Only "native" opens the driver.
Destinations resolve_destinations(detail::RuntimeState& runtime, const WarmOptions& options);

}  // namespace kiln::deploy
