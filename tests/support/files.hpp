#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

namespace kiln::test {

namespace fs = std::filesystem;

/// A directory that is removed with all that it holds.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  [[nodiscard]] const fs::path& path() const { return path_; }
  fs::path operator/(const fs::path& name) const { return (path_ / name).make_preferred(); }

  /// Writes a file, with its parent directories, and returns its path.
  fs::path write(const fs::path& name, std::string_view text) const;  // NOLINT(modernize-use-nodiscard)

 private:
  fs::path path_;
};

std::string read(const fs::path& file);

/// Makes a symbolic link, except on Windows, where that takes a privilege. Returns whether it did.
bool link_directory(const fs::path& target, const fs::path& link);

/// For large files that neither side will change.
void link_or_copy(const fs::path& from, const fs::path& to);

/// The contents of every file below `directory`, by portable relative path. Empty if it does not exist.
std::map<std::string, std::string> files_in(const fs::path& directory);

/// The same for a cache, without the file that counts its size.
std::map<std::string, std::string> entries_in(const fs::path& cache);

/// A path within the build directory, such as "fixtures", wherever that directory has been moved.
fs::path built(const fs::path& name);

fs::path built_program(const std::string& name);

/// The stand-in driver, which is a cuBLASLt, an NCCL and a cuFile as well.
fs::path stand_in_file();

}  // namespace kiln::test
