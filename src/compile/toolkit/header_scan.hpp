#pragma once

#include <string>
#include <vector>

#include "compile/source/source_tree.hpp"
#include "compile/toolkit/snapshot.hpp"

namespace kiln::compile {

/// Records every header in the toolkit's `directories` that a compile of the tree can reach. `options`
/// must come from `user_options`.
ToolkitSnapshot snapshot_toolkit(const SourceTree& tree, const std::vector<std::string>& options,
                                 IncludePath directories);

}  // namespace kiln::compile
