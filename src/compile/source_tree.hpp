#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <kiln/source.hpp>

namespace kiln::compile {

struct SourceFile {
  std::string name;    ///< what the compiler calls it; the same wherever the file lies
  std::string origin;  ///< what the user calls it
  std::string text;    ///< with each include of another file in the tree changed to that file's `name`
};

/// A snapshot of a source and of every header that it can reach, the source first.
///
/// The compiler is given the snapshot and no directory of the user's. So the names and texts are all that can
/// affect a binary: hashing them makes an exact key that holds no path, and an edit during a compile
/// changes nothing.
struct SourceTree {
  std::vector<SourceFile> files;
  bool needs_toolkit = false;  ///< some include is not in the tree, and is left to the toolkit's headers

  /// The files of an embedded folder that it was read from, or that `__has_include` found.
  std::set<const EmbeddedFile*> embedded;

  /// Writes each file's origin into its text, and so into the key and the binary's line information.
  void show_origins();

  /// Replaces the compiler's names in `log` with the user's.
  [[nodiscard]] std::string with_origins(std::string log) const;
};

/// What every `SourceFile::name` starts with. No such directory exists, so NVRTC finds nothing beside a file.
inline constexpr std::string_view tree_root = "<kiln>/";

SourceTree read_source_tree(const Source& source, const std::vector<std::filesystem::path>& include_dirs);

}  // namespace kiln::compile
