#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <kiln/binary.hpp>

#include "compile/job.hpp"
#include "compile/precompiled_sources.hpp"
#include "compile/prepare/prepare.hpp"
#include "compile/toolkit/device_runtime.hpp"
#include "compile/toolkit/snapshot.hpp"
#include "core/lazy.hpp"
#include "core/mutex.hpp"
#include "cuda/nvjitlink.hpp"
#include "cuda/nvrtc.hpp"
#include "cuda/nvrtc_search.hpp"
#include "cuda/toolkit_search.hpp"

namespace kiln::compile {

/// One installed NVRTC. The library is loaded at the first compile. Thread-safe.
class Compiler {
 public:
  explicit Compiler(cuda::NvrtcFiles files);

  [[nodiscard]] const cuda::NvrtcFiles& files() const { return files_; }

  /// Returns a name that no other build of NVRTC has, such as "cuda-13.0-1f2e3d4c5b6a7988".
  [[nodiscard]] std::string identity() const;

  /// Returns the version in an `identity()`, or nothing if the text is none.
  static std::optional<Version> version_in(std::string_view identity);

  /// Returns what NVRTC can compile for. NVRTC is loaded and asked only if both it and the `wanted` GPU are
  /// newer than kiln. Without `wanted`, the list is complete.
  CompilerSupport support(std::optional<Capability> wanted);

  /// These return the build ids of this NVRTC's nvJitLink and library of built-ins, or "" if it has none.
  std::string linker_build();
  const std::string& builtins_build();

  /// Returns the version of the toolkit's headers, or "" if there are none.
  std::string toolkit_version();

  /// Returns the name of a toolkit header that differs from the snapshot, if one does. Without a toolkit none
  /// does. A snapshot that has passed once is not checked again.
  std::optional<std::string> find_changed_header(ToolkitSnapshot& snapshot, MissingHeader missing);

  /// Compiles or links on a thread of its own, and waits for it.
  Compiled compile(const Job& job);

 private:
  /// What NVRTC reads. Further instantiations of a template share it.
  struct Input {
    std::string digest;
    PreparedSource source;
    std::optional<ToolkitSnapshot> snapshot = {};
  };

  /// One run of NVRTC.
  struct Run {
    std::shared_ptr<const Input> input;
    cuda::NvrtcOutput output = {};
    std::optional<ToolkitSnapshot> snapshot = {};
  };

  std::shared_ptr<const Input> prepare(const Job& job);
  std::shared_ptr<const Input> prepare_while_loading(const Job& job);
  Run run(const Job& job);
  Compiled compile_here(const Job& job);
  DeviceRuntime device_runtime(const Job& job);
  Compiled take_image_here(const Job& job);
  Compiled link_alone(Job job, Compiled object);
  Compiled link_here(Job job);
  IncludePath toolkit();
  const cuda::NvrtcFunctions& library();
  const cuda::ToolkitHeaders* headers();
  const cuda::ToolkitHeaders* headers_for(const ToolkitSnapshot& snapshot);
  const std::optional<cuda::LinkerFile>& linker_file();
  const cuda::NvJitLink& linker();

  cuda::NvrtcFiles files_;
  Lazy<cuda::NvrtcFunctions> library_;
  Lazy<std::optional<cuda::ToolkitHeaders>> headers_;
  Lazy<std::optional<cuda::ToolkitHeaders>> nearby_headers_;
  Lazy<std::optional<cuda::LinkerFile>> linker_file_;
  Lazy<cuda::NvJitLink> linker_;
  Lazy<std::string> builtins_build_;

  PrecompiledSources precompiled_;

  Mutex mutex_;
  std::shared_ptr<const Input> last_input_;
  std::set<std::pair<std::string, MissingHeader>> passed_snapshots_;  // by their digests
};

}  // namespace kiln::compile
