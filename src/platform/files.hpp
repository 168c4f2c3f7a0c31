// File access that reports through error codes, because a missing file is usually not an error here.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace kiln::platform {

inline constexpr std::size_t default_size_limit = std::size_t{1} << 30U;

/// `path` made absolute, so that a later change of the working directory does not move it.
inline std::filesystem::path pin_path(const std::filesystem::path& path) {
  std::error_code error;
  const std::filesystem::path absolute = std::filesystem::absolute(path, error);
  return error ? path : absolute;
}

/// Reads a regular file. Anything else, or a file of more than `limit` bytes, is an error.
std::string read_file(const std::filesystem::path& path, std::error_code& error,
                      std::size_t limit = default_size_limit);

/// Reads at most `size` bytes of a regular file.
std::string read_file_part(const std::filesystem::path& path, std::uint64_t offset, std::size_t size,
                           std::error_code& error);

/// A file name that no one else uses, not even on another machine that shares the directory.
std::string temporary_name(std::string_view stem);

/// Writes a temporary file beside `path` and renames it, so that readers see the old file or the whole new
/// one. A failure leaves nothing behind.
std::error_code replace_file(const std::filesystem::path& path, std::string_view bytes);

/// The sorted names in `directory` that start with `prefix`; none if it cannot be read.
std::vector<std::string> list_directory(const std::filesystem::path& directory, std::string_view prefix);

/// Creates `directory` and its missing parents for this user alone, whatever the umask.
std::error_code create_private_directories(const std::filesystem::path& directory);

/// Why someone else could have put files into `directory`. Nothing if no one could, or it does not exist.
std::optional<std::string> why_not_private(const std::filesystem::path& directory);

}  // namespace kiln::platform
