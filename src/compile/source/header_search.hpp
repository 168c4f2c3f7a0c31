#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include <kiln/program.hpp>
#include <kiln/source.hpp>

#include "compile/source/source_tree.hpp"
#include "compile/syntax/code.hpp"
#include "compile/syntax/directives.hpp"
#include "cuda/nvjitlink.hpp"

namespace kiln::compile {

/// Where a file was found.
struct FileLocation {
  enum class Kind {
    disk,
    memory,   ///< among the program's headers or in its embedded folder, which are one folder
    text,     ///< the source string. Its name says where in that folder it stands
    standard  ///< see standard_headers.hpp
  };

  Kind kind;
  std::filesystem::path path;
  std::size_t next_root = 0;  ///< the include directory at which its `#include_next` starts
};

/// Throws unless each of a program's headers has a relative path.
void check_header_paths(const std::map<std::string, std::string>& headers);

/// Finds and reads a program's files, as nvcc would if those in memory were in a directory that came first.
/// It never looks in the working directory.
class HeaderSearch {
 public:
  HeaderSearch(const Source& source, const ProgramOptions& options);

  [[nodiscard]] FileLocation source() const;

  /// Returns where a header is, or nothing. Throws if a folder cannot be searched, since the header may be
  /// there.
  std::optional<FileLocation> find(const HeaderName& name, const FileLocation& includer, bool is_next);

  /// Reads and decodes a file. Throws if it is unreadable, too large or not text.
  Code read(const FileLocation& file, bool has_trigraphs);

  /// Reads the source, which is a binary of this kind. Throws if it is unreadable or empty.
  std::string read_image(cuda::LinkInput kind);

  /// Returns the files of the embedded folder that were found so far.
  [[nodiscard]] const std::set<const EmbeddedFile*>& embedded() const { return embedded_; }

  /// Returns all that was looked at on disk, as `SourceTree::stamps` has it.
  [[nodiscard]] std::optional<FileStamps> stamps() const {
    return has_failed_ ? std::nullopt : std::optional(stamps_);
  }

 private:
  bool stamp(const std::filesystem::path& path);
  bool is_toolkit_directory(const std::filesystem::path& directory);
  std::optional<FileLocation> try_root(const FileLocation& root, const std::string& name);
  std::optional<FileLocation> try_in(const FileLocation& directory, const std::string& name);
  std::optional<std::string_view> in_memory(const std::filesystem::path& path);
  std::string read_bytes(const FileLocation& file, std::size_t limit);

  const Source& source_;
  std::map<std::filesystem::path, std::string_view> headers_;
  std::unordered_map<std::string_view, const EmbeddedFile*> folder_;
  std::vector<FileLocation> roots_;
  std::set<const EmbeddedFile*> embedded_;
  FileStamps stamps_;
  bool has_failed_ = false;
};

}  // namespace kiln::compile
