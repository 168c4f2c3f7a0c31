#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <kiln/program.hpp>
#include <kiln/source.hpp>

namespace kiln::compile {

struct SourceFile {
  std::string name;    ///< what the compiler calls it; the same wherever the file lies
  std::string origin;  ///< what the user calls it
  std::string text;    ///< with each include of another file in the tree changed to that file's `name`

  /// `name` for people: without its root, and with the letters that the compiler was not given.
  [[nodiscard]] std::string short_name() const;
};

/// A snapshot of a source and of every header that it can reach, the source first.
///
/// The compiler is given the snapshot and no directory of the user's. So the names and texts are all that can
/// affect a binary: hashing them makes an exact key that holds no path, and an edit during a compile
/// changes nothing.
struct SourceTree {
  std::vector<SourceFile> files;

  /// Headers that each only include one of the files, by the names under which the compiler will look for
  /// them: what a macro expands to, or what the toolkit's headers include.
  std::map<std::string, std::string> relays;

  bool needs_toolkit = false;  ///< some include is not in the tree, and is left to the toolkit's headers
  bool uses_macros = false;    ///< to name a header, so that other defines may give another tree

  /// The files of an embedded folder that it was read from, or that `__has_include` found.
  std::set<const EmbeddedFile*> embedded;

  /// Writes each file's origin into its text, and so into the key and the binary's line information.
  void show_origins();

  /// Replaces the compiler's names in `log` with the user's.
  [[nodiscard]] std::string with_origins(std::string log) const;
};

/// What every `SourceFile::name` starts with. No such directory exists, so NVRTC finds nothing beside a file.
inline constexpr std::string_view tree_root = "<kiln>/";

/// The same for kiln's own standard headers.
inline constexpr std::string_view standard_root = "<kiln>/std/";

/// Of the include directories, those on disk must be absolute.
SourceTree read_source_tree(const Source& source, const ProgramOptions& options);

/// Of one of the standard files. They are named as they are in any other tree.
SourceTree read_standard_tree(std::string_view file);

}  // namespace kiln::compile
