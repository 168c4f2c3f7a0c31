#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>

namespace kiln::platform {

#ifdef _WIN32
using NativeHandle = void*;
inline constexpr std::nullptr_t no_handle = nullptr;
#else
using NativeHandle = int;
inline constexpr int no_handle = -1;
#endif

/// Sees to it that the programs which this process starts do not inherit `handle`.
void keep_from_children(NativeHandle handle);

/// Owns a file descriptor or a Windows handle, or holds the reason why it could not be opened.
class Descriptor {
 public:
  struct RegularFile {
    std::uint64_t bytes = 0;
    std::optional<std::uint32_t> owner = {};  ///< as in `OwnedFile`
  };

  Descriptor() = default;

  /// Takes what a system call has just returned, even if that call failed.
  explicit Descriptor(NativeHandle handle);

  Descriptor(Descriptor&& other) noexcept;
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  static Descriptor for_reading(const std::filesystem::path& path);

  [[nodiscard]] NativeHandle handle() const { return handle_; }
  [[nodiscard]] bool is_open() const { return handle_ != no_handle; }
  [[nodiscard]] std::error_code open_error() const { return open_error_; }

  /// Describes the file, or sets `error` if this is not an open regular file.
  RegularFile regular_file(std::error_code& error) const;

  /// Returns `size` bytes, or fewer if the file ends before that.
  std::string read(std::uint64_t offset, std::size_t size, std::error_code& error) const;

  /// Fills `bytes` likewise, and returns how many there were.
  std::size_t read_into(std::uint64_t offset, std::span<char> bytes, std::error_code& error) const;

  [[nodiscard]] std::error_code write(std::string_view bytes) const { return write_at(std::nullopt, bytes); }

  /// Writes at an `offset`, which several threads may do at once, or else at the file's position.
  [[nodiscard]] std::error_code write_at(std::optional<std::uint64_t> offset, std::string_view bytes) const;

  /// Opens the file again, for access that passes the page cache by. Only Linux has that.
  [[nodiscard]] Descriptor unbuffered(bool writes) const;

  /// Waits until what was written has reached the disk.
  [[nodiscard]] std::error_code flush_to_disk() const;

  /// Network file systems may report a full disk only here.
  std::error_code close();

 private:
  // Each system defines these three.
  std::size_t read_some(std::uint64_t offset, std::span<char> bytes, std::error_code& error) const;
  std::size_t write_some(std::optional<std::uint64_t> offset, std::string_view bytes,
                         std::error_code& error) const;
  static std::error_code close_handle(NativeHandle handle);

  NativeHandle handle_ = no_handle;
  std::error_code open_error_;
};

}  // namespace kiln::platform
