#include "stand_in/pages.hpp"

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

}  // namespace stand_in
