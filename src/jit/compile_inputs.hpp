// Reads and hashes what a compile is given. The hashes are part of a stored format.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "compile/job.hpp"
#include "compile/source/source_tree.hpp"
#include "core/lazy.hpp"
#include "core/mutex.hpp"
#include "jit/source_index.hpp"

namespace kiln::detail {

/// A source and its headers, with the digest that stands for them in keys. Thread-safe.
class SourceSnapshot {
 public:
  using Reader = std::function<std::shared_ptr<const SourceSnapshot>()>;

  explicit SourceSnapshot(compile::SourceTree tree);

  /// Takes the digest from an index, and calls `read` only when the texts are needed.
  SourceSnapshot(std::string digest, Reader read) : digest_(std::move(digest)), read_(std::move(read)) {}

  /// Returns the digest of the texts, if they were read, and else the one from the index.
  [[nodiscard]] const std::string& digest() const;

  [[nodiscard]] const compile::SourceTree& tree() const;

  /// Returns a cryptographic digest of the texts. It needs libsodium.
  [[nodiscard]] const std::string& strong_digest() const;

 private:
  compile::SourceTree tree_;
  std::string digest_;
  Reader read_;
  mutable Lazy<std::shared_ptr<const SourceSnapshot>> as_read_;
  mutable Lazy<std::string> strong_digest_;
};

/// Reads sources for programs that belong together: the candidates of a tuning, or the entries of a manifest.
/// Programs with the same tree share it, and all of them share equal texts. So memory grows
/// with the programs and with the files, and not with their product. Thread-safe.
class SnapshotCache {
 public:
  /// Reads `source`, unless a tree that was read before will do. `options` are the `user_options` of `given`.
  /// With a `store`, a large source is indexed there, and the cache must outlive the result.
  std::shared_ptr<const SourceSnapshot> read(const Source& source, const ProgramOptions& given,
                                             const std::vector<std::string>& options,
                                             const compile::ReadLimits& limits,
                                             const cache::Store* store = nullptr);

 private:
  std::shared_ptr<const SourceSnapshot> read_texts(const Source& source, const ProgramOptions& given,
                                                   const std::vector<std::string>& options,
                                                   const compile::ReadLimits& limits,
                                                   const SourceIndex* index);

  /// The trees of one source, with the same include directories and headers.
  struct Variants {
    std::set<std::string> macros_read;  ///< by any of them
    std::map<std::vector<std::string>, std::shared_ptr<const SourceSnapshot>> by_options;
  };

  Mutex mutex_;
  std::map<std::string, Variants> sources_;
  std::map<std::string, std::shared_ptr<const std::string>> texts_;  // by digest
};

/// All that decides a binary, except its target and compiler.
struct CompileInputs {
  const SourceSnapshot& snapshot;
  const std::vector<std::string>& options;
  std::vector<std::string> instantiations;
  std::vector<CompileInputs> objects;  ///< the sources of a link. The fields above then describe the first
  std::string hash;

  CompileInputs(const SourceSnapshot& source, const std::vector<std::string>& user_options,
                std::vector<std::string> names);

  /// Makes the inputs of a link.
  explicit CompileInputs(std::vector<CompileInputs> parts);

  /// Reads the texts, if an index has stood in for them so far.
  [[nodiscard]] const compile::SourceTree& tree() const { return snapshot.tree(); }

  /// Returns these inputs with the hash of their texts. It differs if a file has changed since its index was
  /// checked.
  [[nodiscard]] CompileInputs as_read() const;

  /// Returns what stands for these inputs in a remote cache. It has the fields of `hash`, but nobody can make
  /// up other inputs for it. It needs libsodium.
  [[nodiscard]] std::string request() const;

  /// Returns the objects of a link, or else these inputs alone.
  [[nodiscard]] std::span<const CompileInputs> sources() const {
    return objects.empty() ? std::span(this, 1) : std::span(objects);
  }

  /// Returns the compiler's job. For a link, the caller adds the compiled objects.
  [[nodiscard]] compile::Job job(const compile::Target& target) const {
    return {tree(), options, instantiations, target};
  }
};

}  // namespace kiln::detail
