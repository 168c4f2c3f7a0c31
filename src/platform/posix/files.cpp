#include "platform/files.hpp"

#include <algorithm>
#include <cerrno>
#include <memory>
#include <random>
#include <tuple>
#include <utility>

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/format.hpp"

namespace kiln::platform {
namespace {

std::error_code last_error() {
  return {errno, std::generic_category()};
}

class Descriptor {
 public:
  Descriptor(const std::filesystem::path& path, int flags)
      : number_(::open(path.c_str(), flags | O_CLOEXEC, 0666)),
        open_error_(number_ < 0 ? last_error() : std::error_code()) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { std::ignore = close(); }

  [[nodiscard]] std::error_code open_error() const { return open_error_; }

  /// The size, or an error unless this is an open regular file.
  std::uint64_t regular_size(std::error_code& error) const {
    struct stat status{};
    if (open_error_) {
      error = open_error_;
    } else if (::fstat(number_, &status) != 0) {
      error = last_error();
    } else if (!S_ISREG(status.st_mode)) {
      error = std::make_error_code(S_ISDIR(status.st_mode) ? std::errc::is_a_directory
                                                           : std::errc::not_supported);
    } else {
      error.clear();
    }
    return static_cast<std::uint64_t>(status.st_size);
  }

  std::string read(std::uint64_t offset, std::size_t size, std::error_code& error) const {
    std::string bytes(size, '\0');
    std::size_t done = 0;
    while (done < size) {
      const ssize_t count = ::pread(number_, &bytes[done], size - done, static_cast<off_t>(offset + done));
      if (count > 0) {
        done += static_cast<std::size_t>(count);
      } else if (count == 0) {
        break;
      } else if (errno != EINTR) {
        error = last_error();
        return {};
      }
    }
    bytes.resize(done);
    return bytes;
  }

  [[nodiscard]] std::error_code write(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = ::write(number_, bytes.data(), bytes.size());
      if (count >= 0) {
        bytes.remove_prefix(static_cast<std::size_t>(count));
      } else if (errno != EINTR) {
        return last_error();
      }
    }
    return {};
  }

  /// Network file systems report a full disk only here.
  std::error_code close() {
    return number_ >= 0 && ::close(std::exchange(number_, -1)) != 0 ? last_error() : std::error_code();
  }

 private:
  int number_;
  std::error_code open_error_;
};

// Opening a named pipe would otherwise wait for a writer.
constexpr int for_reading = O_RDONLY | O_NONBLOCK;

}  // namespace

std::string read_file(const std::filesystem::path& path, std::error_code& error, std::size_t limit) {
  const Descriptor file(path, for_reading);
  const std::uint64_t size = file.regular_size(error);
  if (!error && size > limit) {
    error = std::make_error_code(std::errc::file_too_large);
  }
  return error ? std::string() : file.read(0, size, error);
}

std::string read_file_part(const std::filesystem::path& path, std::uint64_t offset, std::size_t size,
                           std::error_code& error) {
  const Descriptor file(path, for_reading);
  file.regular_size(error);
  return error ? std::string() : file.read(offset, size, error);
}

std::string temporary_name(std::string_view stem) {
  std::random_device random;  // process ids repeat across containers and machines
  return formatted("{}.{:08x}{:08x}.tmp", stem, random(), random());
}

std::error_code replace_file(const std::filesystem::path& path, std::string_view bytes) {
  const std::string temporary = temporary_name(path.native());
  Descriptor file(temporary, O_WRONLY | O_CREAT | O_EXCL);
  if (file.open_error()) {
    return file.open_error();
  }

  std::error_code error = file.write(bytes);
  if (!error) {
    error = file.close();
  }
  if (!error && ::rename(temporary.c_str(), path.c_str()) != 0) {
    error = last_error();
  }
  if (error) {
    ::unlink(temporary.c_str());
  }
  return error;
}

std::vector<std::string> list_directory(const std::filesystem::path& directory, std::string_view prefix) {
  // Not std::filesystem, which builds a path for each of the thousands of names in a library directory.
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

std::error_code create_private_directories(const std::filesystem::path& directory) {
  const auto create = [&] { return ::mkdir(directory.c_str(), S_IRWXU) == 0 || errno == EEXIST; };
  if (create()) {
    return {};
  }
  if (errno != ENOENT || directory.parent_path() == directory) {
    return last_error();
  }
  if (const std::error_code error = create_private_directories(directory.parent_path())) {
    return error;
  }
  return create() ? std::error_code() : last_error();
}

std::optional<std::string> why_not_private(const std::filesystem::path& directory) {
  struct stat status{};
  if (::stat(directory.c_str(), &status) != 0) {
    return std::nullopt;
  }
  if (status.st_uid != ::geteuid()) {
    return "another user owns it";
  }
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    return "other users may write to it";
  }
  return std::nullopt;
}

}  // namespace kiln::platform
