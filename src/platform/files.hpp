// File access that reports through error codes, because a missing file is usually not an error here.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "platform/descriptor.hpp"

namespace kiln::platform {

/// Returns `path` made absolute, so that a later change of the working directory does not move it.
std::filesystem::path absolute_path(const std::filesystem::path& path);

/// Returns where a link, or a chain of links, leads, even if nothing is there yet. It stops at a link that
/// stands for an open descriptor, as the one behind /dev/stdout does.
std::filesystem::path follow_links(std::filesystem::path path);

inline constexpr std::size_t default_size_limit = std::size_t{1} << 30U;

/// Reads a regular file. Anything else, or a file of more than `limit` bytes, is an error.
std::string read_file(const std::filesystem::path& path, std::error_code& error,
                      std::size_t limit = default_size_limit);

struct OwnedFile {
  std::string bytes;

  /// The owner's user id is empty if anyone may write to the file, after an error, and always on Windows.
  std::optional<std::uint32_t> owner;
};

/// Reads a file as `read_file` does, and learns its owner at no further cost.
OwnedFile read_owned_file(const std::filesystem::path& path, std::error_code& error,
                          std::size_t limit = default_size_limit);

/// Reads at most `size` bytes of a regular file.
std::string read_file_part(const std::filesystem::path& path, std::uint64_t offset, std::size_t size,
                           std::error_code& error);

inline constexpr std::string_view temporary_suffix = ".tmp";

/// Returns a file name that no one else uses, not even on another machine that shares the directory.
std::string temporary_name(std::string_view stem, std::string_view suffix = temporary_suffix);

bool is_temporary_name(std::string_view name, std::string_view stem,
                       std::string_view suffix = temporary_suffix);

/// Says who gets permissions on a new file or directory. The umask can narrow them further. On Windows, a new
/// file has the permissions that its directory passes on.
enum class Sharing {
  none,     ///< only the owner may read or write
  reading,  ///< anyone may read, but only the owner and the group may write
  all,
};

/// Writes a temporary file beside its destination and then renames it, so that readers see the old file or
/// the whole new one. Unless that succeeds, it leaves nothing behind.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path destination, Sharing sharing = Sharing::all);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  /// Returns the path of the temporary file.
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  /// Copies the permissions of `file`, if that exists, and as far as allowed its owner and group.
  void copy_permissions_from(const std::filesystem::path& file) const;

  /// Returns the temporary file, for what is to come before the bytes of `commit`.
  [[nodiscard]] const Descriptor& file() const { return file_; }

  /// Fails if the temporary file could not be created, or was removed meanwhile.
  [[nodiscard]] std::error_code commit(std::string_view bytes);

 private:
  // Each system defines these two.
  static Descriptor create(const std::filesystem::path& path, Sharing sharing);
  [[nodiscard]] std::error_code replace_destination() const;

  std::filesystem::path destination_;
  std::filesystem::path path_;
  Descriptor file_;
  bool is_committed_ = false;
};

/// Has `write` make a regular file that the user has named. The old file stays whole until the new one is on
/// the disk, also if `write` throws. It keeps its permissions and the symbolic links to it.
std::error_code replace_named_file(const std::filesystem::path& path,
                                   const std::function<std::error_code(const Descriptor&)>& write);

/// Does the same for bytes that are at hand. A device or a pipe is written directly.
std::error_code write_named_file(const std::filesystem::path& path, std::string_view bytes);

using FileTime = std::chrono::system_clock::time_point;

struct FileStatus {
  bool is_regular;
  bool is_directory;
  bool is_link;
  std::uint64_t bytes;
  FileTime modified;
};

/// Describes a file. For a link it describes the link itself, not its target.
std::optional<FileStatus> stat_file(const std::filesystem::path& path);

/// Identifies a file's contents without reading them. Writing to the file or replacing it gives another
/// stamp, even if its size and time of modification are kept.
struct FileStamp {
  std::uint64_t id;
  std::uint64_t bytes;
  std::chrono::nanoseconds changed;  ///< since 1970. Unlike the time of modification, programs do not set it

  bool operator==(const FileStamp&) const = default;
};

/// Returns the stamp of a regular file, or nothing. It follows links.
std::optional<FileStamp> stamp_file(const std::filesystem::path& path);

/// Stamps files below one directory. It holds the directory open, so that the system need not walk the whole
/// path for each file. Thread-safe.
class FileStamper {
 public:
  explicit FileStamper(const std::filesystem::path& directory);

  /// Returns the stamp of each named file in `folder`, or nothing for one that is absent. `folder` is
  /// relative to the directory, and may be empty. It follows links.
  [[nodiscard]] std::vector<std::optional<FileStamp>> stamp(const std::string& folder,
                                                            const std::vector<const char*>& names) const;

 private:
#ifdef _WIN32
  std::filesystem::path directory_;  // Win32 opens files only by their whole paths.
#else
  Descriptor directory_;
#endif
};

/// Makes a directory for this user alone among the temporary files, and returns its path. It returns nothing
/// if it cannot, or if the system has no way to keep a file without a name.
std::optional<std::filesystem::path> make_private_directory(std::string_view stem);

/// Returns a path by which this process can open an open file again, even after that was removed.
std::filesystem::path path_of_open_file(const Descriptor& file);

/// Removes a file, and succeeds if it is absent. A file that is being renamed is never removed under its new
/// name.
std::error_code remove_file(const std::filesystem::path& path);

/// Sets a file's time of modification to now, if this process is allowed to.
void touch(const std::filesystem::path& path);

/// Appends zeros to a file that exists, and returns its size. Others may append at the same time.
std::optional<std::uint64_t> append_zeros(const std::filesystem::path& path, std::size_t bytes);

/// Cuts or extends a file, and creates it if it is absent.
std::error_code set_file_size(const std::filesystem::path& path, std::uint64_t bytes);

/// Returns the sorted names in `directory` that start with `prefix`, or none if it cannot be read.
std::vector<std::string> list_directory(const std::filesystem::path& directory, std::string_view prefix);

/// Creates `directory` and its missing parents.
std::error_code create_directories(const std::filesystem::path& directory, Sharing sharing);

enum class Access { list, write };

/// Returns the error that this process would get for that access to `path`, if any.
std::error_code check_access(Access access, const std::filesystem::path& path);

/// Says why another user could have put files into `directory`. It returns nothing if none could, or if the
/// directory does not exist.
std::optional<std::string> why_not_private(const std::filesystem::path& directory);

/// Returns the first path that any user may write to, on the way from `root` down to `relative`. The search
/// ends at a directory that keeps other users out, since they cannot reach what lies in it.
std::optional<std::filesystem::path> first_writable_by_anyone(const std::filesystem::path& root,
                                                              const std::filesystem::path& relative);

}  // namespace kiln::platform
