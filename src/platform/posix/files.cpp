#include "platform/files.hpp"

#include <algorithm>
#include <cstdio>
#include <memory>

#include <dirent.h>

#include "platform/posix/api.hpp"

namespace kiln::platform {
namespace {

namespace fs = std::filesystem;

mode_t directory_mode(Sharing sharing) {
  if (sharing == Sharing::none) {
    return 0700;
  }
  return sharing == Sharing::reading ? 0775 : 0777;
}

mode_t file_mode(Sharing sharing) {
  return directory_mode(sharing) & 0666U;
}

std::chrono::nanoseconds since_1970(const timespec& time) {
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

std::optional<FileStamp> stamp_in(int directory, const char* name) {
  struct stat status{};
  if (::fstatat(directory, name, &status, 0) != 0 || !S_ISREG(status.st_mode)) {
    return std::nullopt;
  }
  return FileStamp{status.st_ino, static_cast<std::uint64_t>(status.st_size), since_1970(status.st_ctim)};
}

}  // namespace

Descriptor AtomicFile::create(const fs::path& path, Sharing sharing) {
  return open_file(path, O_WRONLY | O_CREAT | O_EXCL, file_mode(sharing));
}

std::error_code AtomicFile::replace_destination() const {
  return error_of(::rename(path_.c_str(), destination_.c_str()));
}

std::optional<FileStatus> stat_file(const fs::path& path) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0) {
    return std::nullopt;
  }
  return FileStatus{S_ISREG(status.st_mode), S_ISDIR(status.st_mode), S_ISLNK(status.st_mode),
                    static_cast<std::uint64_t>(status.st_size),
                    FileTime(std::chrono::duration_cast<FileTime::duration>(since_1970(status.st_mtim)))};
}

std::optional<FileStamp> stamp_file(const fs::path& path) {
  return stamp_in(AT_FDCWD, path.c_str());
}

FileStamper::FileStamper(const fs::path& directory)
    : directory_(open_file(directory, O_PATH | O_DIRECTORY)) {}

std::vector<std::optional<FileStamp>> FileStamper::stamp(const std::string& folder,
                                                         const std::vector<const char*>& names) const {
  const Descriptor opened(
      ::openat(directory_.handle(), folder.empty() ? "." : folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  std::vector<std::optional<FileStamp>> stamps(names.size());
  for (std::size_t i = 0; i < names.size() && opened.is_open(); ++i) {
    stamps[i] = stamp_in(opened.handle(), names[i]);
  }
  return stamps;
}

std::optional<fs::path> make_private_directory(std::string_view stem) {
  std::error_code error;
  const fs::path directory = fs::temp_directory_path(error) / temporary_name(stem);
  const bool is_made = !error && fs::exists("/proc/self/fd", error) &&
                       ::mkdir(directory.c_str(), directory_mode(Sharing::none)) == 0;
  return is_made ? std::optional(absolute_path(directory)) : std::nullopt;
}

fs::path path_of_open_file(const Descriptor& file) {
  return "/proc/self/fd/" + std::to_string(file.handle());
}

std::error_code remove_file(const fs::path& path) {
  std::error_code error;
  fs::remove(path, error);
  return error;
}

void touch(const fs::path& path) {
  ::utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
}

std::optional<std::uint64_t> append_zeros(const fs::path& path, std::size_t bytes) {
  const Descriptor file = open_file(path, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOFOLLOW);
  std::error_code error = file.write(std::string(bytes, '\0'));
  const std::uint64_t size = error ? 0 : file.regular_file(error).bytes;
  return error ? std::nullopt : std::optional(size);
}

std::error_code set_file_size(const fs::path& path, std::uint64_t bytes) {
  const Descriptor file =
      open_file(path, O_WRONLY | O_CREAT | O_NONBLOCK | O_NOFOLLOW, file_mode(Sharing::reading));
  return file.is_open() ? error_of(::ftruncate(file.handle(), static_cast<off_t>(bytes))) : file.open_error();
}

std::vector<std::string> list_directory(const fs::path& directory, std::string_view prefix) {
  // std::filesystem would build a path for each of the thousands of names in a library directory.
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(::opendir(directory.c_str()), ::closedir);
  std::vector<std::string> names;
  while (const dirent* const entry = stream ? ::readdir(stream.get()) : nullptr) {
    const std::string_view name = entry->d_name;
    if (name.starts_with(prefix) && name != "." && name != "..") {
      names.emplace_back(name);
    }
  }
  std::ranges::sort(names);
  return names;
}

std::error_code create_directories(const fs::path& directory, Sharing sharing) {
  const auto create = [&] {
    const bool exists = ::mkdir(directory.c_str(), directory_mode(sharing)) == 0 || errno == EEXIST;
    return exists ? std::error_code() : last_error();
  };

  const fs::path parent = directory.parent_path();
  const std::error_code error = create();
  if (error != std::errc::no_such_file_or_directory || parent == directory) {
    return error;
  }
  const std::error_code parent_error = create_directories(parent, sharing);
  return parent_error ? parent_error : create();
}

}  // namespace kiln::platform
