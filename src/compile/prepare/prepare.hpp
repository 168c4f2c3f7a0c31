// Turns a source that was written for nvcc into one that means the same to NVRTC. It runs only on a miss.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "compile/options/target.hpp"
#include "compile/prepare/diagnostics.hpp"
#include "compile/source/source_tree.hpp"
#include "compile/toolkit/snapshot.hpp"

namespace kiln::compile {

/// Stands for kiln's standard headers, and for the rules by which it prepares a source. Hashing them in each
/// process would slow a warm first launch by a tenth, so a test holds the part after the dash to the headers.
/// Raise the number before it whenever `prepare_source` comes to give a source another meaning.
inline constexpr std::string_view preparation_digest = "3-1f4a06e05dd3a39c1d53e1e7ecbde16b";

struct PreparedSource {
  SourceTree tree;                            ///< with host code hidden, and with kiln's standard headers
  std::string prelude;                        ///< the name of the file that goes ahead of the source
  std::vector<std::string> options;           ///< the `user_options`, with those added that the source needs
  std::vector<std::string> kernel_templates;  ///< as `Binary::templates` has them
  bool needs_device_runtime = false;
  std::size_t token_count = 0;

  /// These headers of the toolkit are in the tree, in edited form. Each has the digest of what was read.
  std::map<std::string, std::string> edited_headers;

  Diagnostics diagnostics;
};

/// Returns the toolkit's include directories. It is called only for a source that needs them.
using ToolkitLookup = std::function<IncludePath()>;

/// `instantiations` are the names of the kernels that the compile is asked for.
PreparedSource prepare_source(const SourceTree& tree, const std::vector<std::string>& options,
                              const std::vector<std::string>& instantiations, const Target& target,
                              Version nvrtc, const ToolkitLookup& toolkit);

/// Returns a digest that is the same wherever `prepare_source` gives the same with one toolkit. It leaves out
/// the numbers and keywords of the instantiations.
std::string digest_of_inputs(const SourceTree& tree, const std::vector<std::string>& options,
                             const std::vector<std::string>& instantiations, const Target& target);

}  // namespace kiln::compile
