#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "deploy/resolved_manifest.hpp"
#include "jit/binary_cache.hpp"
#include "runtime/program_state.hpp"

namespace kiln::deploy {

/// One binary for one kind of GPU, with the kernels that are wanted of it.
class RequiredBinary final : public detail::ManifestEntrySource {
 public:
  struct Result {
    detail::FoundBinary found;
    std::vector<const KernelInfo*> kernels;  ///< the wanted ones, within that binary
  };

  RequiredBinary(detail::ProgramState& program, const detail::GpuTarget& gpu_target,
                 const std::optional<ListedProblem>& problem, std::string name)
      : program_(&program), gpu_target_(&gpu_target), problem_(problem), name_(std::move(name)) {}

  /// Takes a normalised name, or "" for all kernels that are not templates.
  void add_kernel(const std::string& kernel);

  /// Lets a source pass whose kernels are all templates, although that leaves nothing to launch.
  void accept_templates() { accepts_templates_ = true; }

  /// Has it fetched from a remote cache along with the others of `batch`.
  void join(detail::RemoteBatch& batch);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const detail::GpuTarget& gpu_target() const { return *gpu_target_; }

  /// Throws if the source cannot be read.
  [[nodiscard]] detail::CompileInputs inputs() const { return program_->inputs(kernels_.front()); }

  /// Throws if a wanted kernel is not in the binary.
  Result get(detail::BinaryCache& cache, const detail::CachePolicy& policy) const;

  [[nodiscard]] manifest::Document describe() const override;

 private:
  [[nodiscard]] bool wants_all_plain() const { return known_kernels_.contains(""); }
  [[nodiscard]] std::vector<const KernelInfo*> kernels_in(const Binary& binary) const;

  detail::ProgramState* program_;
  const detail::GpuTarget* gpu_target_;
  std::optional<ListedProblem> problem_;  // the first problem that needs it
  std::string name_;
  std::vector<std::string> kernels_;
  std::set<std::string> known_kernels_;  // `kernels_` again, for looking up
  bool accepts_templates_ = false;
  detail::RemoteBatch* batch_ = nullptr;
};

/// Collects kernels into the binaries that hold them.
class RequiredBinaries {
 public:
  explicit RequiredBinaries(std::vector<detail::GpuTarget> gpu_targets)
      : gpu_targets_(std::move(gpu_targets)) {}

  /// Adds the `kernels` of a program or, if there are none, all that are not templates. Throws if its source
  /// cannot be read.
  void add_program(detail::ProgramState& program, const std::vector<std::string>& kernels);

  /// Calls `RequiredBinary::accept_templates` for all that were added.
  void accept_templates() { std::ranges::for_each(binaries_, &RequiredBinary::accept_templates); }

  /// Adds every kernel that an operation may choose for these problems.
  void add_operation(Runtime& runtime, const ops::Operation& operation, const ops::FieldLists& problems);

  /// Adds all that a manifest lists. A source that cannot be read fails later, and by itself.
  void add_manifest(Runtime& runtime, const Manifest& manifest);

  [[nodiscard]] const std::vector<RequiredBinary>& binaries() const { return binaries_; }

 private:
  void add_kernels(detail::ProgramState& program, const detail::GpuTarget& gpu_target,
                   const std::vector<std::string>& kernels);
  void add_problem(Runtime& runtime, const ListedProblem& listed);
  void add(RequiredBinary required, const std::string& kernel, const std::string& hash);

  std::vector<detail::GpuTarget> gpu_targets_;
  std::map<const detail::GpuTarget*, detail::RemoteBatch> batches_;
  std::vector<Manifest> manifests_;  // which hold the texts of some programs
  std::shared_ptr<detail::SnapshotCache> reader_ = std::make_shared<detail::SnapshotCache>();
  std::deque<detail::ProgramState> programs_;
  std::vector<RequiredBinary> binaries_;
  std::map<std::pair<std::string, std::string>, std::size_t> index_;  // by target and hash
};

}  // namespace kiln::deploy
