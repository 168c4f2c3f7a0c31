#include "stand_in/pages.hpp"

#include <string>

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

namespace stand_in {

std::size_t page_bytes() {
  return static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
}

char* reserve_pages(std::size_t bytes) {
  return static_cast<char*>(mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

void open_pages(char* first, std::size_t bytes) {
  mprotect(first, bytes, PROT_READ | PROT_WRITE);
}

void release_pages(char* reserved, std::size_t bytes) {
  munmap(reserved, bytes);
}

int share_pages(char* first, std::size_t bytes) {
  const int descriptor = memfd_create("device memory", MFD_CLOEXEC);
  const bool is_copied = write(descriptor, first, bytes) == static_cast<ssize_t>(bytes);
  return is_copied && map_shared_pages(first, bytes, this_process(), descriptor) ? descriptor : -1;
}

bool map_shared_pages(char* first, std::size_t bytes, long process, int descriptor) {
  const std::string path = "/proc/" + std::to_string(process) + "/fd/" + std::to_string(descriptor);
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  const bool is_mapped = mmap(first, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == first;
  close(file);
  return is_mapped;
}

void stop_sharing(int descriptor) {
  close(descriptor);
}

long this_process() {
  return getpid();
}

}  // namespace stand_in
