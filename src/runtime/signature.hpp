#pragma once

#include <span>
#include <string_view>
#include <vector>

#include <kiln/kernel.hpp>

#include "compile/source_tree.hpp"

namespace kiln::detail {

/// The kernels of this name, of which there are several if it is overloaded. Throws if there is none.
std::vector<const KernelInfo*> find_kernels(const Binary& binary, std::string_view name,
                                            const compile::SourceTree& tree);

/// The one candidate that takes the `declared` parameters. Throws otherwise, naming the first difference.
const KernelInfo& match_signature(const std::vector<const KernelInfo*>& candidates, const Declared& declared);

/// Throws likewise unless the kernel takes these. It allocates only to throw.
void check_arguments(const KernelInfo& kernel, std::span<const Argument> arguments);

}  // namespace kiln::detail
