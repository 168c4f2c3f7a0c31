#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

#include "platform/windows/api.hpp"

namespace kiln::platform {

/// Owns a handle, or the reason why it could not be had.
class Descriptor {
 public:
  /// A file or a directory. By default others may meanwhile read, write, rename and remove it, as on POSIX.
  Descriptor(const std::filesystem::path& path, DWORD access, DWORD disposition = OPEN_EXISTING,
             DWORD flags = 0, DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE);

  /// Takes what a function has just returned, be it a failure.
  explicit Descriptor(HANDLE handle);

  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  [[nodiscard]] HANDLE handle() const { return handle_; }
  [[nodiscard]] std::error_code open_error() const { return open_error_; }

  /// Of an open file or directory on a disk.
  BY_HANDLE_FILE_INFORMATION information(std::error_code& error) const;

  /// The size, or an error unless this is an open regular file.
  std::uint64_t regular_size(std::error_code& error) const;

  std::string read(std::uint64_t offset, std::size_t size, std::error_code& error) const;
  [[nodiscard]] std::error_code write(std::string_view bytes) const;

  /// Network file systems may report a full disk only here.
  std::error_code close();

 private:
  std::error_code open_error_;
  HANDLE handle_;
};

/// The most that one call is asked to read or write.
inline constexpr std::size_t longest_transfer = std::size_t{1} << 30U;

constexpr std::uint64_t joined(DWORD high, DWORD low) {
  return std::uint64_t{high} << 32U | low;
}

}  // namespace kiln::platform
