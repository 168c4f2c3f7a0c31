// Where an entry lies in a cache. All paths here are relative to the cache's root, with forward slashes.
#pragma once

#include <string>
#include <string_view>

namespace kiln::cache {

/// The folder that holds all files of this format.
inline constexpr std::string_view format_folder = "v1";

/// Tuning results have this folder in place of a target, and a GPU's name in place of a compiler.
inline constexpr std::string_view tuning_folder = "tuning";
inline constexpr std::string_view tuning_directory_start = "gpu-";

/// The indices of large sources have these two in place of a target and a compiler.
inline constexpr std::string_view sources_folder = "sources";
inline constexpr std::string_view sources_directory = "index";

/// What concerns a remote cache has this folder in place of a target. The objects that were fetched are
/// evicted as binaries are. The ends of the pauses after a server's faults are not.
inline constexpr std::string_view remote_folder = "remote";
inline constexpr std::string_view objects_directory = "objects";
inline constexpr std::string_view backoff_directory = "backoff";

/// The directory of the entries that one compiler made for one target.
struct TargetDirectory {
  std::string target;    ///< such as "sm_90a"
  std::string compiler;  ///< such as "cuda-13.0-1f2e3d4c5b6a7988"

  [[nodiscard]] std::string path() const {
    return std::string(format_folder) + '/' + target + '/' + compiler;
  }

  bool operator==(const TargetDirectory&) const = default;
};

struct Key {
  TargetDirectory target_directory;
  std::string hash;  ///< the hexadecimal digest of all else that decides the entry's contents

  /// Entries are spread over folders by their first two digits, which keeps directories small.
  [[nodiscard]] std::string folder() const { return target_directory.path() + '/' + hash.substr(0, 2); }
  [[nodiscard]] std::string path() const { return folder() + '/' + hash; }

  bool operator==(const Key&) const = default;
};

}  // namespace kiln::cache
