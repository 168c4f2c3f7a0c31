#include "platform/files.hpp"
#include "platform/posix/api.hpp"

namespace kiln::platform {

void keep_from_children(int handle) {
  fcntl(handle, F_SETFD, FD_CLOEXEC);
}

Descriptor::Descriptor(int handle) : handle_(handle), open_error_(error_of(handle)) {}

Descriptor Descriptor::for_reading(const std::filesystem::path& path) {
  return open_file(path, O_RDONLY | O_NONBLOCK);  // Opening a named pipe would otherwise wait for a writer.
}

Descriptor Descriptor::unbuffered(bool writes) const {
  // cuFile reads the blocks that it writes only in part.
  return open_file(path_of_open_file(*this), (writes ? O_RDWR : O_RDONLY) | O_DIRECT);
}

Descriptor::RegularFile Descriptor::regular_file(std::error_code& error) const {
  struct stat status{};
  error = open_error_ ? open_error_ : error_of(::fstat(handle_, &status));
  if (!error && !S_ISREG(status.st_mode)) {
    error =
        std::make_error_code(S_ISDIR(status.st_mode) ? std::errc::is_a_directory : std::errc::not_supported);
  }

  const bool is_owned = !error && (status.st_mode & S_IWOTH) == 0;
  return {static_cast<std::uint64_t>(status.st_size), is_owned ? std::optional(status.st_uid) : std::nullopt};
}

std::size_t Descriptor::read_some(std::uint64_t offset, std::span<char> bytes, std::error_code& error) const {
  const ssize_t count = retry_interrupted(
      [&] { return ::pread(handle_, bytes.data(), bytes.size(), static_cast<off_t>(offset)); });
  error = error_of(count);
  return error ? 0 : static_cast<std::size_t>(count);
}

std::size_t Descriptor::write_some(std::optional<std::uint64_t> offset, std::string_view bytes,
                                   std::error_code& error) const {
  const ssize_t count = retry_interrupted([&] {
    return offset ? ::pwrite(handle_, bytes.data(), bytes.size(), static_cast<off_t>(*offset))
                  : ::write(handle_, bytes.data(), bytes.size());
  });
  error = error_of(count);
  return error ? 0 : static_cast<std::size_t>(count);
}

std::error_code Descriptor::flush_to_disk() const {
  return error_of(retry_interrupted([&] { return ::fsync(handle_); }));
}

std::error_code Descriptor::close_handle(int handle) {
  return error_of(::close(handle));
}

}  // namespace kiln::platform
