#include "platform/windows/descriptor.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

namespace kiln::platform {
namespace {

/// A removed file keeps its name while someone has it open, and only the kernel's own status tells that from
/// a lack of rights.
bool was_delete_pending() {
  static auto* const last_kernel_status = kernel_function<ULONG NTAPI()>("RtlGetLastNtStatus");
  constexpr ULONG delete_pending = 0xC0000056;
  return last_kernel_status != nullptr && last_kernel_status() == delete_pending;
}

/// A file that is being renamed, or scanned for viruses, cannot be opened for a moment.
HANDLE open_patiently(const std::filesystem::path& path, DWORD access, DWORD disposition, DWORD flags,
                      DWORD sharing) {
  constexpr DWORD longest_pause_ms = 64;
  for (DWORD pause = 1;; pause *= 2) {
    HANDLE handle = CreateFileW(path.c_str(), access, sharing, nullptr, disposition,
                                flags | FILE_FLAG_BACKUP_SEMANTICS, nullptr);
    if (handle == INVALID_HANDLE_VALUE && GetLastError() == ERROR_ACCESS_DENIED && was_delete_pending()) {
      SetLastError(ERROR_DELETE_PENDING);
    }
    if (handle != INVALID_HANDLE_VALUE || GetLastError() != ERROR_SHARING_VIOLATION ||
        pause > longest_pause_ms) {
      return handle;
    }
    Sleep(pause);
  }
}

}  // namespace

Descriptor::Descriptor(const std::filesystem::path& path, DWORD access, DWORD disposition, DWORD flags,
                       DWORD sharing)
    : Descriptor(open_patiently(path, access, disposition, flags, sharing)) {}

Descriptor::Descriptor(HANDLE handle) : handle_(handle == INVALID_HANDLE_VALUE ? nullptr : handle) {
  if (handle_ == nullptr) {
    open_error_ = last_error();
  }
}

Descriptor::~Descriptor() {
  std::ignore = close();
}

BY_HANDLE_FILE_INFORMATION Descriptor::information(std::error_code& error) const {
  BY_HANDLE_FILE_INFORMATION found{};
  if (open_error_) {
    error = open_error_;
  } else if (GetFileType(handle_) != FILE_TYPE_DISK) {
    error = std::make_error_code(std::errc::not_supported);
  } else {
    error = GetFileInformationByHandle(handle_, &found) != 0 ? std::error_code() : last_error();
  }
  return found;
}

std::uint64_t Descriptor::regular_size(std::error_code& error) const {
  const BY_HANDLE_FILE_INFORMATION found = information(error);
  if ((found.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0) {
    error = std::make_error_code(std::errc::is_a_directory);
  }
  return joined(found.nFileSizeHigh, found.nFileSizeLow);
}

std::string Descriptor::read(std::uint64_t offset, std::size_t size, std::error_code& error) const {
  std::string bytes(size, '\0');
  std::size_t done = 0;
  for (DWORD count = 1; done < size && count > 0; done += count) {
    OVERLAPPED place{};
    place.Offset = static_cast<DWORD>(offset + done);
    place.OffsetHigh = static_cast<DWORD>((offset + done) >> 32U);
    const auto wanted = static_cast<DWORD>(std::min(size - done, longest_transfer));
    if (ReadFile(handle_, &bytes[done], wanted, &count, &place) == 0 && GetLastError() != ERROR_HANDLE_EOF) {
      error = last_error();
      return {};
    }
  }
  bytes.resize(done);
  return bytes;
}

std::error_code Descriptor::write(std::string_view bytes) const {
  for (DWORD count = 0; !bytes.empty(); bytes.remove_prefix(count)) {
    const auto wanted = static_cast<DWORD>(std::min(bytes.size(), longest_transfer));
    if (WriteFile(handle_, bytes.data(), wanted, &count, nullptr) == 0) {
      return last_error();
    }
  }
  return {};
}

std::error_code Descriptor::close() {
  return handle_ != nullptr && CloseHandle(std::exchange(handle_, nullptr)) == 0 ? last_error()
                                                                                 : std::error_code();
}

}  // namespace kiln::platform
