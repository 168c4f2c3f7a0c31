// Memory by the page, which starts out inaccessible.
#pragma once

#include <cstddef>

namespace stand_in {

std::size_t page_bytes();
char* reserve_pages(std::size_t bytes);
void open_pages(char* first, std::size_t bytes);
void release_pages(char* reserved, std::size_t bytes);

/// Lets other processes map pages, which keep their bytes. Returns a file descriptor, or -1 on Windows.
int share_pages(char* first, std::size_t bytes);

/// Maps what a process has shared over reserved pages. Returns false if that is gone.
bool map_shared_pages(char* first, std::size_t bytes, long process, int descriptor);

void stop_sharing(int descriptor);
long this_process();

}  // namespace stand_in
