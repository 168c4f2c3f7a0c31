#include "platform/files.hpp"

#include <cerrno>
#include <fstream>
#include <random>
#include <tuple>
#include <utility>

#include "core/bytes.hpp"
#include "core/format.hpp"
#include "core/text.hpp"
#include "platform/paths.hpp"

namespace kiln::platform {
namespace {

namespace fs = std::filesystem;

fs::path temporary_path_beside(const fs::path& destination) {
  // File systems take names of up to 255 bytes, of which the random part and the suffix need 21.
  constexpr std::size_t longest_stem = 234;
  const std::string name = text_of(destination.filename());
  return destination.parent_path() / path_of(temporary_name(first_bytes(name, longest_stem)));
}

/// Says whether something other than a regular file is there, such as a device of Windows.
bool is_special(const fs::path& path, const std::optional<FileStatus>& status) {
  return text_of(path).starts_with(R"(\\.\)") || (status && !status->is_regular);
}

std::error_code write_in_place(const fs::path& path, std::string_view bytes) {
  errno = 0;
  std::ofstream file(path, std::ios::binary);
  file << bytes;
  file.close();
  return file ? std::error_code() : std::error_code(errno != 0 ? errno : EIO, std::generic_category());
}

}  // namespace

fs::path absolute_path(const fs::path& path) {
  std::error_code error;
  const fs::path absolute = fs::absolute(path, error);
  return error ? path : absolute;
}

fs::path follow_links(fs::path path) {
  constexpr int longest_chain = 40;  // Linux has the same limit.
  for (int link = 0; link < longest_chain; ++link) {
    std::error_code error;
    const fs::path target = fs::read_symlink(path, error);
    if (error || text_of(fs::canonical(path.parent_path(), error)).starts_with("/proc/")) {
      break;
    }
    path = path.parent_path() / target;
  }
  return path;
}

std::string read_file(const fs::path& path, std::error_code& error, std::size_t limit) {
  return read_owned_file(path, error, limit).bytes;
}

OwnedFile read_owned_file(const fs::path& path, std::error_code& error, std::size_t limit) {
  const Descriptor file = Descriptor::for_reading(path);
  const auto [size, owner] = file.regular_file(error);
  if (!error && size > limit) {
    error = std::make_error_code(std::errc::file_too_large);
  }
  std::string bytes = error ? "" : file.read(0, size, error);
  return {std::move(bytes), error ? std::nullopt : owner};
}

std::string read_file_part(const fs::path& path, std::uint64_t offset, std::size_t size,
                           std::error_code& error) {
  const Descriptor file = Descriptor::for_reading(path);
  file.regular_file(error);
  return error ? "" : file.read(offset, size, error);
}

std::string temporary_name(std::string_view stem, std::string_view suffix) {
  std::random_device random;  // Process ids repeat across containers and machines.
  return formatted("{}.{:08x}{:08x}{}", stem, random(), random(), suffix);
}

bool is_temporary_name(std::string_view name, std::string_view stem, std::string_view suffix) {
  return consume(name, stem) && consume(name, ".") && name.size() > 16 && from_hex(name.substr(0, 16)) &&
         name.substr(16) == suffix;
}

AtomicFile::AtomicFile(fs::path destination, Sharing sharing)
    : destination_(std::move(destination)),
      path_(temporary_path_beside(destination_)),
      file_(create(path_, sharing)) {}

AtomicFile::~AtomicFile() {
  if (!is_committed_ && !file_.open_error()) {
    std::ignore = remove_file(path_);
  }
}

std::error_code AtomicFile::commit(std::string_view bytes) {
  std::error_code error = file_.write(bytes);
  if (!error) {
    error = file_.close();
  }
  if (!error) {
    error = replace_destination();
  }
  is_committed_ = !error;
  return error;
}

std::error_code replace_named_file(const fs::path& path,
                                   const std::function<std::error_code(const Descriptor&)>& write) {
  const fs::path file = follow_links(absolute_path(path));
  const auto status = stat_file(file);
  if (is_special(file, status)) {
    return std::make_error_code(status && status->is_directory ? std::errc::is_a_directory
                                                               : std::errc::not_supported);
  }

  // A rename would also replace a file that is protected from writing.
  if (const std::error_code error = status ? check_access(Access::write, file) : std::error_code()) {
    return error;
  }

  AtomicFile replacement(file);
  replacement.copy_permissions_from(file);
  std::error_code error = write(replacement.file());
  if (!error) {
    // After a power cut, the disk might otherwise have the rename and not the bytes.
    error = replacement.file().flush_to_disk();
  }
  error = error ? error : replacement.commit({});
  if (!error) {
    // This makes the rename last too, on the systems that can flush a directory.
    std::ignore = Descriptor::for_reading(file.parent_path()).flush_to_disk();
  }
  return error;
}

std::error_code write_named_file(const fs::path& path, std::string_view bytes) {
  if (const fs::path file = follow_links(absolute_path(path)); is_special(file, stat_file(file))) {
    return write_in_place(file, bytes);
  }
  return replace_named_file(path, [&](const Descriptor& file) { return file.write(bytes); });
}

}  // namespace kiln::platform
