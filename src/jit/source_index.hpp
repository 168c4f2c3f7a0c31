// Remembers the digest of a large source, so that a later process need not read its headers to look it up.
#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cache/store.hpp"
#include "compile/source/source_tree.hpp"

namespace kiln::detail {

/// One source's entry in a cache. It has the stamps of all paths that were looked at, and holds while they
/// are the same. It names each path below one of the source's own folders, and so tells nothing about where
/// those are.
class SourceIndex {
 public:
  /// `key` must stand for all that decides the tree, except its files and `options`.
  SourceIndex(cache::Store store, const std::string& key, const Source& source, const ProgramOptions& given,
              const std::vector<std::string>& options);

  /// Returns the digest of the source's tree, if the entry has it and no file has changed.
  [[nodiscard]] std::optional<std::string> find() const;

  /// Stores the digest of a tree whose reading began at `start`, if that is sure to stay true.
  /// It ignores a cache that cannot be written.
  void store(const compile::SourceTree& tree, const std::string& digest,
             std::chrono::system_clock::time_point start) const;

 private:
  cache::Store store_;
  std::string key_;
  cache::Key slot_;
  std::vector<std::filesystem::path> bases_;  // the folders that paths are named from. The first is empty
  std::vector<std::string> options_;
};

}  // namespace kiln::detail
