/// @file
/// Where kernel text comes from: a file, a string or an embedded folder.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include <kiln/export.hpp>

namespace kiln {

/// A file whose text is built into the program.
struct EmbeddedFile {
  std::string_view path;  ///< relative to its folder, with forward slashes
  std::string_view text;
};

/// Where kernel text comes from. Nothing is read until a kernel is needed. A source whose name ends in
/// .cubin, .ptx, .fatbin, .o, .obj, .a or .lib is such a binary, and any other is CUDA C++.
class KILN_API Source {
 public:
  /// The function that made a source.
  enum class Kind { file, text, embedded };

  /// Names a file on disk. A relative path is resolved now, against the working directory.
  static Source file(const std::filesystem::path& path);

  /// Takes the source from a string. Messages call the source `name`.
  static Source text(std::string text, std::string_view name = "source.cu");

  /// Names the file `path` of an embedded folder. The file may include the folder's other files. The folder
  /// is not copied, and must outlive the runtime.
  static Source embedded(std::span<const EmbeddedFile> folder, std::string_view path);

  /// Returns whether the source is a file, a string or embedded.
  [[nodiscard]] Kind kind() const noexcept { return kind_; }

  /// Returns the absolute path of a file, the name of a string, or the path within an embedded folder.
  [[nodiscard]] const std::filesystem::path& path() const noexcept { return path_; }

  /// Returns the text of a string source.
  [[nodiscard]] const std::string& contents() const noexcept { return contents_; }

  /// Returns the folder of an embedded source.
  [[nodiscard]] std::span<const EmbeddedFile> folder() const noexcept { return folder_; }

 private:
  Source(Kind kind, std::filesystem::path path);

  Kind kind_;
  std::filesystem::path path_;
  std::string contents_;
  std::span<const EmbeddedFile> folder_;
};

}  // namespace kiln
