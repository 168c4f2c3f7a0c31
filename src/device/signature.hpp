#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include <kiln/kernel.hpp>

#include "compile/source/source_tree.hpp"
#include "core/growing_list.hpp"

namespace kiln::detail {

/// Returns the kernels called `name`, of which there are several if it is overloaded. Throws if there is
/// none.
std::vector<const KernelInfo*> find_kernels(const Binary& binary, std::string_view name,
                                            const std::function<const compile::SourceTree*()>& tree);

/// Returns the one candidate that takes the `declared` parameters, or throws and names the first difference.
const KernelInfo& match_signature(const std::vector<const KernelInfo*>& candidates, const Declared& declared);

/// Checks the arguments of a kernel that has no declared parameters, at each launch. Thread-safe.
class ArgumentCheck {
 public:
  /// Throws unless the kernel takes these arguments. It allocates only for types that it has not seen before.
  void require(const KernelInfo& kernel, std::span<const Argument> arguments);

 private:
  /// Comparing what pointers point to means parsing names, so the lists of types that passed are kept.
  GrowingList<std::vector<const char*>> accepted_;
};

}  // namespace kiln::detail
