#include "platform/windows/api.hpp"

namespace kiln::platform {
namespace {

/// A removed file keeps its name while someone has it open, and only the kernel's own status tells that from
/// a lack of rights.
bool was_delete_pending() {
  static auto* const last_kernel_status = system_function<ULONG NTAPI()>("RtlGetLastNtStatus");
  constexpr ULONG delete_pending = 0xC0000056;
  return last_kernel_status != nullptr && last_kernel_status() == delete_pending;
}

OVERLAPPED place_at(std::uint64_t offset) {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32U);
  return place;
}

}  // namespace

Descriptor open_file(const std::filesystem::path& path, DWORD access, DWORD disposition, DWORD flags,
                     DWORD sharing) {
  // A file that is being renamed, or scanned for viruses, cannot be opened for a moment.
  constexpr DWORD longest_pause_ms = 64;
  for (DWORD pause = 1;; pause *= 2) {
    HANDLE handle = CreateFileW(path.c_str(), access, sharing, nullptr, disposition,
                                flags | FILE_FLAG_BACKUP_SEMANTICS, nullptr);
    if (handle == INVALID_HANDLE_VALUE && GetLastError() == ERROR_ACCESS_DENIED && was_delete_pending()) {
      SetLastError(ERROR_DELETE_PENDING);
    }
    if (handle != INVALID_HANDLE_VALUE || GetLastError() != ERROR_SHARING_VIOLATION ||
        pause > longest_pause_ms) {
      return Descriptor(handle);
    }
    Sleep(pause);
  }
}

BY_HANDLE_FILE_INFORMATION file_information(const Descriptor& file, std::error_code& error) {
  BY_HANDLE_FILE_INFORMATION found{};
  if (!file.is_open()) {
    error = file.open_error();
  } else if (GetFileType(file.handle()) != FILE_TYPE_DISK) {
    error = std::make_error_code(std::errc::not_supported);
  } else {
    error = error_of(GetFileInformationByHandle(file.handle(), &found));
  }
  return found;
}

void keep_from_children(HANDLE handle) {
  SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0);
}

Descriptor::Descriptor(HANDLE handle)
    : handle_(handle == INVALID_HANDLE_VALUE ? nullptr : handle),
      open_error_(is_open() ? std::error_code() : last_error()) {}

Descriptor Descriptor::for_reading(const std::filesystem::path& path) {
  return open_file(path, GENERIC_READ);
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): Linux uses the file
Descriptor Descriptor::unbuffered(bool /*writes*/) const {
  SetLastError(ERROR_NOT_SUPPORTED);
  return Descriptor(INVALID_HANDLE_VALUE);
}

Descriptor::RegularFile Descriptor::regular_file(std::error_code& error) const {
  const BY_HANDLE_FILE_INFORMATION found = file_information(*this, error);
  if ((found.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0) {
    error = std::make_error_code(std::errc::is_a_directory);
  }
  return {joined(found.nFileSizeHigh, found.nFileSizeLow)};
}

std::size_t Descriptor::read_some(std::uint64_t offset, std::span<char> bytes, std::error_code& error) const {
  OVERLAPPED place = place_at(offset);
  DWORD count = 0;
  if (ReadFile(handle_, bytes.data(), transfer_size(bytes.size()), &count, &place) == 0 &&
      GetLastError() != ERROR_HANDLE_EOF) {
    error = last_error();
  }
  return count;
}

std::size_t Descriptor::write_some(std::optional<std::uint64_t> offset, std::string_view bytes,
                                   std::error_code& error) const {
  OVERLAPPED place = place_at(offset.value_or(0));
  DWORD count = 0;
  error = error_of(
      WriteFile(handle_, bytes.data(), transfer_size(bytes.size()), &count, offset ? &place : nullptr));
  return count;
}

std::error_code Descriptor::flush_to_disk() const {
  return error_of(FlushFileBuffers(handle_));
}

std::error_code Descriptor::close_handle(HANDLE handle) {
  return error_of(CloseHandle(handle));
}

}  // namespace kiln::platform
