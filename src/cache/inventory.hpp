// Lists what a cache directory holds. A file is kiln's own only if each part of its path is spelled as kiln
// spells it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cache/key.hpp"
#include "platform/files.hpp"

namespace kiln::cache {

struct StoredFile {
  Key key;
  std::string path;  ///< below the root
  std::uint64_t bytes;
  platform::FileTime used;  ///< when it was last written or hit
};

struct Inventory {
  std::vector<StoredFile> entries;
  std::vector<StoredFile> temporary_files;  ///< being written, or left by a process that was killed
  std::vector<std::string> errors;          ///< a message for each folder that cannot be read
  std::vector<std::string> links;           ///< a message for each link that was not followed
};

enum class Contents : std::uint8_t { binaries, tuning_results, source_indices };

/// Returns the files, sorted by path. It follows no link, so that pruning removes nothing outside the cache.
Inventory take_inventory(const std::filesystem::path& root, Contents contents = Contents::binaries);

std::uint64_t total_bytes(const std::vector<StoredFile>& files);

/// Returns the directories of binaries. It follows links, as a lookup does.
std::vector<TargetDirectory> target_directories_in(const std::filesystem::path& root);

/// Returns a message for each folder that `target_directories_in` cannot read.
std::vector<std::string> listing_errors(const std::filesystem::path& root);

/// Calls `visit` for each entry in a directory until it returns false, and returns whether it never did.
bool for_each_key(const std::filesystem::path& root, const TargetDirectory& directory,
                  const std::function<bool(const Key&)>& visit);

/// Returns why `root`, or the first untrusted folder, binary or tuning result in it, is not read.
std::optional<std::string> why_partly_untrusted(const std::filesystem::path& root);

}  // namespace kiln::cache
