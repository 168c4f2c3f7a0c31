#include "platform/files.hpp"

#include <algorithm>
#include <memory>
#include <ratio>

#include "platform/windows/api.hpp"

namespace kiln::platform {
namespace {

namespace fs = std::filesystem;

using Ticks = std::chrono::duration<std::int64_t, std::ratio<1, 10'000'000>>;

Ticks since_1970(std::uint64_t ticks) {
  constexpr std::chrono::seconds from_1601_to_1970(11'644'473'600);
  return Ticks(static_cast<std::int64_t>(ticks)) - from_1601_to_1970;
}

/// Says whether `path` is a symbolic link or a junction. Other reparse points, such as OneDrive's files, are
/// what they seem.
bool is_link(const fs::path& path) {
  const Descriptor file = open_file(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT);
  FILE_ATTRIBUTE_TAG_INFO found{};
  return GetFileInformationByHandleEx(file.handle(), FileAttributeTagInfo, &found, sizeof found) == 0 ||
         IsReparseTagNameSurrogate(found.ReparseTag) != 0;
}

}  // namespace

std::optional<FileStatus> stat_file(const fs::path& path) {
  WIN32_FILE_ATTRIBUTE_DATA found{};
  if (GetFileAttributesExW(path.c_str(), GetFileExInfoStandard, &found) == 0) {
    return std::nullopt;
  }
  const bool is_linked = (found.dwFileAttributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0 && is_link(path);
  const bool is_directory = (found.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
  const Ticks modified =
      since_1970(joined(found.ftLastWriteTime.dwHighDateTime, found.ftLastWriteTime.dwLowDateTime));
  return FileStatus{!is_linked && !is_directory, !is_linked && is_directory, is_linked,
                    joined(found.nFileSizeHigh, found.nFileSizeLow),
                    FileTime(std::chrono::duration_cast<FileTime::duration>(modified))};
}

// NOLINTNEXTLINE(modernize-pass-by-value): POSIX shares the signature, and keeps no copy
FileStamper::FileStamper(const fs::path& directory) : directory_(directory) {}

std::optional<FileStamp> stamp_file(const fs::path& path) {
  std::error_code absent;
  const Descriptor file = open_file(path, FILE_READ_ATTRIBUTES);
  const BY_HANDLE_FILE_INFORMATION found = file_information(file, absent);
  FILE_BASIC_INFO times{};
  if (absent || (found.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0 ||
      GetFileInformationByHandleEx(file.handle(), FileBasicInfo, &times, sizeof times) == 0) {
    return std::nullopt;
  }
  return FileStamp{joined(found.nFileIndexHigh, found.nFileIndexLow),
                   joined(found.nFileSizeHigh, found.nFileSizeLow),
                   since_1970(static_cast<std::uint64_t>(times.ChangeTime.QuadPart))};
}

std::vector<std::optional<FileStamp>> FileStamper::stamp(const std::string& folder,
                                                         const std::vector<const char*>& names) const {
  const fs::path directory = directory_ / widen(folder);
  std::error_code absent;
  const bool exists = fs::is_directory(directory, absent);
  std::vector<std::optional<FileStamp>> stamps(names.size());
  for (std::size_t i = 0; i < names.size() && exists; ++i) {
    stamps[i] = stamp_file(directory / widen(names[i]));
  }
  return stamps;
}

std::optional<fs::path> make_private_directory(std::string_view /*stem*/) {
  return std::nullopt;
}

fs::path path_of_open_file(const Descriptor& /*file*/) {
  return {};
}

std::error_code remove_file(const fs::path& path) {
  // Removal goes by the handle, not the name, so no one may rename the file while this has it open.
  const Descriptor file =
      open_file(path, DELETE, OPEN_EXISTING, FILE_FLAG_DELETE_ON_CLOSE | FILE_FLAG_OPEN_REPARSE_POINT,
                FILE_SHARE_READ | FILE_SHARE_WRITE);
  return file.open_error() == std::errc::no_such_file_or_directory ? std::error_code() : file.open_error();
}

void touch(const fs::path& path) {
  FILETIME now{};
  GetSystemTimePreciseAsFileTime(&now);
  SetFileTime(open_file(path, FILE_WRITE_ATTRIBUTES).handle(), nullptr, nullptr, &now);
}

std::optional<std::uint64_t> append_zeros(const fs::path& path, std::size_t bytes) {
  const Descriptor file =
      open_file(path, FILE_APPEND_DATA | FILE_READ_ATTRIBUTES, OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT);
  std::error_code error = file.write(std::string(bytes, '\0'));
  const std::uint64_t size = error ? 0 : file.regular_file(error).bytes;
  return error ? std::nullopt : std::optional(size);
}

std::error_code set_file_size(const fs::path& path, std::uint64_t bytes) {
  const Descriptor file = open_file(path, GENERIC_WRITE, OPEN_ALWAYS, FILE_FLAG_OPEN_REPARSE_POINT);
  FILE_END_OF_FILE_INFO end{};
  end.EndOfFile.QuadPart = static_cast<LONGLONG>(bytes);
  return file.is_open()
             ? error_of(SetFileInformationByHandle(file.handle(), FileEndOfFileInfo, &end, sizeof end))
             : file.open_error();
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

std::error_code create_directories(const fs::path& directory, Sharing /*sharing*/) {
  // Within %LOCALAPPDATA%, directories inherit permissions that keep other users out.
  std::error_code error;
  fs::create_directories(directory, error);
  return error;
}

}  // namespace kiln::platform
