#include "platform/files.hpp"

#include <algorithm>
#include <ratio>

#include "platform/windows/descriptor.hpp"

namespace kiln::platform {
namespace {

namespace fs = std::filesystem;

FileTime time_of(FILETIME time) {
  using Ticks = std::chrono::duration<std::int64_t, std::ratio<1, 10'000'000>>;
  constexpr std::chrono::seconds from_1601_to_1970(11'644'473'600);
  const Ticks ticks(static_cast<std::int64_t>(joined(time.dwHighDateTime, time.dwLowDateTime)));
  return FileTime(std::chrono::duration_cast<FileTime::duration>(ticks - from_1601_to_1970));
}

/// A symbolic link or a junction. Other reparse points, such as OneDrive's files, are what they seem.
bool is_link(const fs::path& path) {
  const Descriptor file(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT);
  FILE_ATTRIBUTE_TAG_INFO found{};
  return GetFileInformationByHandleEx(file.handle(), FileAttributeTagInfo, &found, sizeof found) == 0 ||
         IsReparseTagNameSurrogate(found.ReparseTag) != 0;
}

}  // namespace

std::string read_file(const fs::path& path, std::error_code& error, std::size_t limit) {
  const Descriptor file(path, GENERIC_READ);
  const std::uint64_t size = file.regular_size(error);
  if (!error && size > limit) {
    error = std::make_error_code(std::errc::file_too_large);
  }
  return error ? std::string() : file.read(0, size, error);
}

std::string read_file_part(const fs::path& path, std::uint64_t offset, std::size_t size,
                           std::error_code& error) {
  const Descriptor file(path, GENERIC_READ);
  file.regular_size(error);
  return error ? std::string() : file.read(offset, size, error);
}

std::optional<FileStatus> inspect(const fs::path& path) {
  WIN32_FILE_ATTRIBUTE_DATA found{};
  if (GetFileAttributesExW(path.c_str(), GetFileExInfoStandard, &found) == 0) {
    return std::nullopt;
  }
  const bool is_linked = (found.dwFileAttributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0 && is_link(path);
  const bool is_directory = (found.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
  return FileStatus{!is_linked && !is_directory, !is_linked && is_directory, is_linked,
                    joined(found.nFileSizeHigh, found.nFileSizeLow), time_of(found.ftLastWriteTime)};
}

std::error_code remove_file(const fs::path& path) {
  // Removal goes by the handle, not the name, so no one may rename the file while this has it open.
  const Descriptor file(path, DELETE, OPEN_EXISTING, FILE_FLAG_DELETE_ON_CLOSE | FILE_FLAG_OPEN_REPARSE_POINT,
                        FILE_SHARE_READ | FILE_SHARE_WRITE);
  return file.open_error() == std::errc::no_such_file_or_directory ? std::error_code() : file.open_error();
}

void touch(const fs::path& path) {
  FILETIME now{};
  GetSystemTimePreciseAsFileTime(&now);
  SetFileTime(Descriptor(path, FILE_WRITE_ATTRIBUTES).handle(), nullptr, nullptr, &now);
}

std::optional<std::uint64_t> lengthen(const fs::path& path, std::size_t bytes) {
  const Descriptor file(path, FILE_APPEND_DATA | FILE_READ_ATTRIBUTES, OPEN_EXISTING,
                        FILE_FLAG_OPEN_REPARSE_POINT);
  std::error_code error = file.write(std::string(bytes, '\0'));
  if (error) {
    return std::nullopt;
  }
  const std::uint64_t size = file.regular_size(error);
  return error ? std::nullopt : std::optional(size);
}

std::error_code set_length(const fs::path& path, std::uint64_t bytes) {
  const Descriptor file(path, GENERIC_WRITE, OPEN_ALWAYS, FILE_FLAG_OPEN_REPARSE_POINT);
  if (file.open_error()) {
    return file.open_error();
  }
  FILE_END_OF_FILE_INFO end{};
  end.EndOfFile.QuadPart = static_cast<LONGLONG>(bytes);
  return SetFileInformationByHandle(file.handle(), FileEndOfFileInfo, &end, sizeof end) != 0
             ? std::error_code()
             : last_error();
}

std::vector<std::string> list_directory(const fs::path& directory, std::string_view prefix) {
  WIN32_FIND_DATAW entry{};
  HANDLE search = directory.empty() ? INVALID_HANDLE_VALUE
                                    : FindFirstFileExW((directory / L"*").c_str(), FindExInfoBasic, &entry,
                                                       FindExSearchNameMatch, nullptr, 0);
  if (search == INVALID_HANDLE_VALUE) {
    return {};
  }

  const std::unique_ptr<void, decltype(&FindClose)> owner(search, FindClose);
  std::vector<std::string> names;
  do {
    if (std::string name = narrow(entry.cFileName); name.starts_with(prefix) && name != "." && name != "..") {
      names.push_back(std::move(name));
    }
  } while (FindNextFileW(search, &entry) != 0);
  std::ranges::sort(names);
  return names;
}

std::error_code denial_of(Access access, const fs::path& path) {
  return Descriptor(path, access == Access::list ? FILE_LIST_DIRECTORY : FILE_WRITE_DATA).open_error();
}

}  // namespace kiln::platform
