// Records the toolkit headers that a compile could read, and tells without NVRTC whether they have changed.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::compile {

using IncludePath = std::span<const std::filesystem::path>;

struct ToolkitHeader {
  std::string name;        ///< below an include directory, with forward slashes
  std::string digest;      ///< of its text, or empty if it was absent
  bool is_probed = false;  ///< a `__has_include` or a search beside its includer tells whether it is there
};

/// The `ToolkitHeader`s of one folder. They are packed, because a cache hit has hundreds to look at.
struct ToolkitFolder {
  std::string path;           ///< below an include directory; empty, or ending in a slash
  std::string names = {};     ///< each followed by a null
  std::string contents = {};  ///< the other fields of each header

  bool operator==(const ToolkitFolder&) const = default;
};

/// The toolkit's headers that one compile could reach.
struct ToolkitSnapshot {
  std::vector<ToolkitFolder> folders = {};

  /// While the files' stamps have this digest, the files need not be read. It is empty if a file was too new
  /// for its stamp to be trusted.
  std::string stamps = {};

  bool operator==(const ToolkitSnapshot&) const = default;
};

/// Returns a digest of the headers' names and texts.
std::string digest_of(const ToolkitSnapshot& snapshot);

std::vector<ToolkitFolder> pack_headers(const std::vector<ToolkitHeader>& headers);
std::vector<ToolkitHeader> unpack_headers(const std::vector<ToolkitFolder>& folders);

/// How to treat a header that the compile included and that is no longer there.
enum class MissingHeader {
  is_change,
  is_ignored  ///< for a machine that may have only a part of the toolkit
};

/// Returns the name of a header that differs from the snapshot, if one does. Otherwise it brings the
/// snapshot's stamps up to date. It reads the headers only if their stamps have changed.
std::optional<std::string> find_changed_header(ToolkitSnapshot& snapshot, IncludePath directories,
                                               MissingHeader missing);

/// What the include directories hold under one name.
struct HeaderContents {
  std::vector<std::string> texts;  ///< each distinct text, with its lines ending in LF
  std::string digest;              ///< as in `ToolkitHeader`
};

HeaderContents read_toolkit_header(const std::string& name, IncludePath directories);

/// Returns the start of a header's name, up to and including the last slash.
std::string_view folder_of(std::string_view name);

}  // namespace kiln::compile
