#pragma once

#include <barrier>
#include <vector>

namespace stand_in {

/// Ranks that are threads of one process, with memory that the host can read.
struct Ranks {
  explicit Ranks(int count) : offers(count), meeting(count) {}

  std::vector<const void*> offers;
  std::barrier<> meeting;
  int result = 0;  ///< of each exchange
};

}  // namespace stand_in

struct ncclComm {
  stand_in::Ranks& ranks;
  int rank;
};
