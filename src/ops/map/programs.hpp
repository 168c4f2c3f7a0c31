// Turns the formulas of `map` into programs, and keeps those.
#pragma once

#include <array>
#include <string>
#include <vector>

#include <kiln/ops/map.hpp>

#include "core/growing_list.hpp"
#include "ops/map/plan.hpp"

namespace kiln::ops {

/// The kernels of one formula with its names and types. They are one binary, so a recording of any call
/// warms all shapes and layouts.
class MapProgram {
 public:
  /// Checks the names. Nothing is compiled yet.
  MapProgram(const Call& call, const MapArgs& args, std::span<const MapOperand> operands);

  [[nodiscard]] bool serves(const MapArgs& args, std::span<const MapOperand> operands) const;

  [[nodiscard]] const Kernel<void(MapParams)>& kernel(MapKernel kind) const {
    return kernels_[index_of(kind)];
  }

  /// Returns the kernel that merges the splits of a reduction.
  [[nodiscard]] const Kernel<void(MapParams)>& merge_kernel(MapKernel kind) const {
    return kernels_[index_of(kind) + 2];
  }

 private:
  /// A program has either the kernels that reduce, or the others.
  static std::size_t index_of(MapKernel kind) {
    const MapKernel first = kind < MapKernel::reduce_outer ? MapKernel::elements : MapKernel::reduce_outer;
    return static_cast<std::size_t>(kind) - static_cast<std::size_t>(first);
  }

  struct Variable {
    std::string name;
    DType dtype;
    MapRole role;
  };

  [[nodiscard]] std::string source() const;

  std::string formula_;
  std::vector<Variable> tensors_;
  std::vector<std::string> scalars_;
  std::vector<Kernel<void(MapParams)>> kernels_;
};

/// The programs of a runtime. Finding one that is there takes no lock and allocates nothing.
class MapPrograms {
 public:
  explicit MapPrograms(const Call& /*call*/) {}

  const MapProgram& find(const Call& call, const MapArgs& args, std::span<const MapOperand> operands);

 private:
  std::array<GrowingList<MapProgram>, 64> by_length_;
};

}  // namespace kiln::ops
