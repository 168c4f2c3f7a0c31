#pragma once

#include <barrier>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace stand_in {

/// Ranks that are threads of one process, with memory that the host can read.
struct Ranks {
  explicit Ranks(int count) : offers(count), meeting(count) {}

  std::vector<const void*> offers;
  std::barrier<> meeting;
  int state = 0;   ///< as `ncclCommGetAsyncError` tells it
  int result = 0;  ///< of each exchange

  std::mutex mutex;
  std::condition_variable changed;
  std::map<std::pair<int, int>, std::deque<std::string>> messages;  ///< by sender and receiver
};

}  // namespace stand_in

struct ncclComm {
  stand_in::Ranks& ranks;
  int rank;
  bool is_aborted = false;
};
