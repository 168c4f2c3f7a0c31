// Memory by the page, which starts out inaccessible.
#pragma once

#include <cstddef>

namespace stand_in {

std::size_t page_bytes();
char* reserve_pages(std::size_t bytes);
void open_pages(char* first, std::size_t bytes);
void release_pages(char* reserved, std::size_t bytes);

}  // namespace stand_in
