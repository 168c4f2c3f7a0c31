#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <kiln/program.hpp>
#include <kiln/source.hpp>

#include "platform/files.hpp"

namespace kiln::compile {

struct SourceFile {
  std::string name;    ///< what the compiler calls it; the same wherever the file lies
  std::string origin;  ///< what the user calls it

  /// In the text, each include of another file of the tree gives that file's `name`. Trees may share a text.
  std::shared_ptr<const std::string> text;

  void set_text(std::string changed) { text = std::make_shared<const std::string>(std::move(changed)); }

  /// Says whether the file is one of kiln's standard headers, and not the user's.
  [[nodiscard]] bool is_standard() const;

  /// Returns `name` for a message: without its root, and with the letters that `ascii_file_name` escaped.
  [[nodiscard]] std::string short_name() const;
};

/// What a path on disk held when it was looked at: a file with this stamp, or none.
using FileStamps = std::map<std::filesystem::path::string_type, std::optional<platform::FileStamp>>;

/// A snapshot of a source and of every header that it can reach, the source first.
///
/// The compiler is given the snapshot and no directory of the user's. So the names and texts are all that can
/// affect a binary: hashing them makes an exact key that holds no path, and an edit during a compile
/// changes nothing.
struct SourceTree {
  std::vector<SourceFile> files;

  /// If the source is a binary, these are its bytes, and its file has no text.
  std::string image;

  /// A forwarding header only includes another. It has a name that kiln cannot rewrite in the includer: one
  /// that a macro expands to, or one that the toolkit's headers include. This maps each name to its text.
  std::map<std::string, std::string> forwarding_headers;

  bool needs_toolkit = false;  ///< some include is not in the tree, and is left to the toolkit's headers

  /// These macros may name a header, so another -D for one of them may give another tree.
  std::set<std::string> macros_read;

  /// These files of an embedded folder were read, or were found by `__has_include`.
  std::set<const EmbeddedFile*> embedded;

  /// These are all the paths that were looked at for headers, as they were before any was read. There is
  /// nothing if one could not be looked at or read.
  std::optional<FileStamps> stamps;

  /// Writes each file's origin into its text, and so into the key and the binary's line information.
  void show_origins();

  /// Replaces the compiler's names in `log` with the user's.
  [[nodiscard]] std::string with_origins(std::string_view log) const;
};

/// Every `SourceFile::name` starts with this. No such directory exists, so NVRTC finds nothing beside a file.
inline constexpr std::string_view tree_root = "<kiln>/";

/// The names of kiln's standard headers start with this.
inline constexpr std::string_view standard_root = "<kiln>/std/";

/// The limits on a compile, which hold for reading its source too.
struct ReadLimits {
  std::optional<std::chrono::duration<double>> time = {};
  std::uint64_t memory = 0;  ///< in bytes, or 0 for none
};

/// Returns the `SourceFile::origin` of a source.
std::string origin_of(const Source& source);

/// Returns a file's name in a form that can stand in quotes, and in ASCII: on Windows, NVRTC finds no other.
std::string ascii_file_name(std::string_view name);

}  // namespace kiln::compile
