#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include <kiln/program.hpp>
#include <kiln/source.hpp>

#include "core/lazy.hpp"
#include "jit/compile_inputs.hpp"
#include "jit/manifest_entry_source.hpp"

namespace kiln::detail {

/// Turns a source and its options into the inputs of a compile, or into an entry of a manifest. It reads the
/// source and its headers once, at first use. Thread-safe.
class ProgramSource {
 public:
  /// Programs that are given the same `reader` share the texts that they read. `store` has the indices of
  /// large sources.
  ProgramSource(Source source, ProgramOptions options, compile::ReadLimits limits, const cache::Store& store,
                std::shared_ptr<SnapshotCache> reader);

  [[nodiscard]] const Source& source() const { return source_; }

  /// Returns the options as given, but with their directories on disk made absolute.
  [[nodiscard]] const ProgramOptions& options() const { return given_; }
  [[nodiscard]] const std::shared_ptr<SnapshotCache>& reader() const { return reader_; }

  const compile::SourceTree& tree() { return snapshots().front()->tree(); }

  /// Says whether the kernel `name`, which is normalised, shares its binary with other instantiations.
  [[nodiscard]] bool is_together(const std::string& name) const { return together_.contains(name); }

  /// Returns the compile inputs for the kernel `name`. Pass a normalised name, or "" for all kernels that are
  /// not templates.
  CompileInputs inputs(const std::string& name);

  /// Returns the program's entry in a manifest, with absolute paths and no kernels.
  manifest::ProgramEntry entry();

 private:
  /// Returns the snapshot of the source, followed by those of the linked sources.
  const std::vector<std::shared_ptr<const SourceSnapshot>>& snapshots();

  Source source_;
  ProgramOptions given_;
  std::vector<std::string> options_;  // the defines and flags, as NVRTC takes them
  std::set<std::string> together_;
  compile::ReadLimits limits_;
  const cache::Store& store_;
  std::shared_ptr<SnapshotCache> reader_;
  Lazy<std::vector<std::shared_ptr<const SourceSnapshot>>> snapshots_;
};

/// Describes some kernels of a program or, if none is named, all that are not templates.
class ProgramEntrySource final : public ManifestEntrySource {
 public:
  ProgramEntrySource(ProgramSource& program, std::vector<std::string> kernels)
      : program_(&program), kernels_(std::move(kernels)) {}

  [[nodiscard]] manifest::Document describe() const override;

 private:
  ProgramSource* program_;
  std::vector<std::string> kernels_;
};

}  // namespace kiln::detail
