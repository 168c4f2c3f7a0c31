#pragma once

#include <cstdint>
#include <numeric>
#include <vector>

namespace kiln::ops {

using Indices = std::vector<std::int32_t>;

/// Calls `visit` with each ascending choice of `size` numbers below `bound`, in lexicographic order.
template <class Visit>
void for_each_choice(int bound, int size, Visit visit) {
  Indices choice(size);
  std::iota(choice.begin(), choice.end(), 0);
  for (int moved = 0; moved >= 0;) {
    visit(choice);
    for (moved = size - 1; moved >= 0 && choice[moved] == bound - size + moved;) {
      --moved;
    }
    if (moved >= 0) {
      std::iota(choice.begin() + moved, choice.end(), choice[moved] + 1);
    }
  }
}

}  // namespace kiln::ops
