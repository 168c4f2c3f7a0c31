#pragma once

#include <optional>
#include <string>
#include <vector>

#include <kiln/binary.hpp>

#include "compile/source_tree.hpp"
#include "compile/target.hpp"
#include "core/lazy.hpp"
#include "cuda/nvrtc.hpp"
#include "cuda/nvrtc_search.hpp"

namespace kiln::compile {

/// Everything but the compiler that decides a binary.
struct Job {
  const SourceTree& tree;
  const std::vector<std::string>& options;  ///< from `user_options`
  std::vector<std::string> instantiations;  ///< normalised names
  Target target;

  /// Such as "/src/saxpy.cu (saxpy<float>) for sm_90a".
  [[nodiscard]] std::string describe() const;
};

/// One installed NVRTC. The library is loaded at the first compile. Thread-safe.
class Compiler {
 public:
  explicit Compiler(cuda::NvrtcFiles files);

  [[nodiscard]] const cuda::NvrtcFiles& files() const { return files_; }

  /// Tells this build from any other, such as "cuda-13.0-1f2e3d4c5b6a7988".
  [[nodiscard]] std::string identity() const;

  /// The version in an `identity`.
  static std::optional<Version> version_in(std::string_view identity);

  /// What it can compile for. It is loaded and asked only if both it and the `wanted` GPU are newer than
  /// kiln. Without `wanted`, the list is to be complete.
  CompilerSupport support(std::optional<Capability> wanted);

  /// The version of the toolkit's headers that compiling `tree` would see, or "" if none.
  std::string toolkit_version_for(const SourceTree& tree);

  /// Compiles on a thread of its own, and waits for it.
  Binary compile(const Job& job);

 private:
  Binary compile_here(const Job& job);
  const cuda::NvrtcFunctions& library();
  const cuda::ToolkitHeaders* toolkit_for(const SourceTree& tree);

  cuda::NvrtcFiles files_;
  Lazy<cuda::NvrtcFunctions> library_;
  Lazy<std::optional<cuda::ToolkitHeaders>> toolkit_;
};

/// Throws the error for a kernel that a source lacks, listing those it has. `compiled` may be empty.
[[noreturn]] void fail_unknown_kernel(std::string_view name, const SourceTree& tree,
                                      const std::vector<KernelInfo>& compiled, std::string_view detail = {});

}  // namespace kiln::compile
