// A cuFile for the CPU harness. Like the real one, it may move fewer bytes than it was asked to.
#include <algorithm>
#include <cstdint>

#include <fcntl.h>
#include <unistd.h>

namespace {

constexpr std::size_t longest_transfer = 1'000'003;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): cuFile's
extern "C" {

struct CUfileError {
  int error;
  int driver_error;
};

struct CUfileDescr {
  int type;
  alignas(void*) int descriptor;
};

CUfileError cuFileHandleRegister(void** handle, CUfileDescr* description) {
  const int flags = fcntl(description->descriptor, F_GETFL);
  if (description->type != 1 || (flags & O_DIRECT) == 0) {
    return {5019, 0};
  }

  // The real one aligns its accesses by itself.
  fcntl(description->descriptor, F_SETFL, flags & ~O_DIRECT);
  *handle = new int(description->descriptor);
  return {0, 0};
}

void cuFileHandleDeregister(void* handle) {
  delete static_cast<int*>(handle);
}

ssize_t cuFileRead(void* handle, void* base, std::size_t bytes, off_t offset, off_t base_offset) {
  return pread(*static_cast<int*>(handle), static_cast<char*>(base) + base_offset,
               std::min(bytes, longest_transfer), offset);
}

ssize_t cuFileWrite(void* handle, const void* base, std::size_t bytes, off_t offset, off_t base_offset) {
  return pwrite(*static_cast<int*>(handle), static_cast<const char*>(base) + base_offset,
                std::min(bytes, longest_transfer), offset);
}
}
// NOLINTEND(readability-identifier-naming)
