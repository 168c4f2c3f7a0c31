#include "stand_in/pages.hpp"

#include "platform/windows/api.hpp"

namespace stand_in {

std::size_t page_bytes() {
  SYSTEM_INFO system{};
  GetSystemInfo(&system);
  return system.dwPageSize;
}

char* reserve_pages(std::size_t bytes) {
  return static_cast<char*>(VirtualAlloc(nullptr, bytes, MEM_RESERVE, PAGE_NOACCESS));
}

void open_pages(char* first, std::size_t bytes) {
  VirtualAlloc(first, bytes, MEM_COMMIT, PAGE_READWRITE);
}

void release_pages(char* reserved, std::size_t /*bytes*/) {
  VirtualFree(reserved, 0, MEM_RELEASE);
}

int share_pages(char* /*first*/, std::size_t /*bytes*/) {
  return -1;
}

bool map_shared_pages(char* /*first*/, std::size_t /*bytes*/, long /*process*/, int /*descriptor*/) {
  return false;
}

void stop_sharing(int /*descriptor*/) {}

long this_process() {
  return static_cast<long>(GetCurrentProcessId());
}

}  // namespace stand_in
