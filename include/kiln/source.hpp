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

/// Where kernel text comes from. Nothing is read until a kernel is needed.
class KILN_API Source {
 public:
  enum class Kind { file, text, embedded };

  /// A file on disk. A relative path is fixed to the present working directory.
  static Source file(const std::filesystem::path& path);

  /// A string. `name` is what messages call it.
  static Source text(std::string text, std::string_view name = "source.cu");

  /// The file `path` of an embedded folder, whose other files it may include. The folder is not copied and
  /// must outlive the runtime.
  static Source embedded(std::span<const EmbeddedFile> folder, std::string_view path);

  [[nodiscard]] Kind kind() const noexcept { return kind_; }

  /// The absolute path of a file, the name of a string, or the path within an embedded folder.
  [[nodiscard]] const std::filesystem::path& path() const noexcept { return path_; }

  /// The text of a string source.
  [[nodiscard]] const std::string& contents() const noexcept { return contents_; }

  /// The folder of an embedded source.
  [[nodiscard]] std::span<const EmbeddedFile> folder() const noexcept { return folder_; }

 private:
  Source(Kind kind, std::filesystem::path path);

  Kind kind_;
  std::filesystem::path path_;
  std::string contents_;
  std::span<const EmbeddedFile> folder_;
};

}  // namespace kiln
