// An NCCL for the CPU harness, whose kernels have run by the time that they are launched.
#include "stand_in/nccl.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <list>
#include <span>
#include <utility>

namespace {

/// Returns the tensors that the ranks of a group have offered to be averaged.
std::vector<std::span<float>>& averaged() {
  thread_local std::vector<std::span<float>> tensors;
  return tensors;
}

/// Returns the receives of this thread's group, each of which waits for its message.
std::vector<std::function<int()>>& receives() {
  thread_local std::vector<std::function<int()>> waits;
  return waits;
}

/// A communicator that is made from an id has only the ranks of one call, so it starts only if that is all.
struct JoinedCommunicator {
  stand_in::Ranks ranks;
  ncclComm communicator;

  JoinedCommunicator(int count, int rank) : ranks(count), communicator{ranks, rank} {
    ranks.state = count == 1 ? 0 : 7;
  }
};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NCCL's
extern "C" {

int ncclGetVersion(int* version) {
  *version = 22703;
  return 0;
}

const char* ncclGetErrorString(int /*result*/) {
  return "the stand-in was told to fail";
}

int ncclCommCount(ncclComm* communicator, int* count) {
  *count = static_cast<int>(communicator->ranks.offers.size());
  return 0;
}

int ncclCommGetAsyncError(ncclComm* communicator, int* result) {
  *result = communicator->ranks.state;
  return 0;
}

int ncclCommUserRank(ncclComm* communicator, int* rank) {
  *rank = communicator->rank;
  return 0;
}

int ncclGetUniqueId(std::array<char, 128>* id) {
  id->fill(1);
  return 0;
}

int ncclCommInitRankConfig(ncclComm** communicator, int ranks, std::array<char, 128> /*id*/, int rank,
                           void* /*config*/) {
  thread_local std::list<JoinedCommunicator> all;
  *communicator = &all.emplace_back(ranks, rank).communicator;
  return 7;
}

int ncclCommFinalize(ncclComm* /*communicator*/) {
  return 0;
}

int ncclCommAbort(ncclComm* communicator) {
  const std::scoped_lock lock(communicator->ranks.mutex);
  communicator->is_aborted = true;
  communicator->ranks.changed.notify_all();
  return 0;
}

int ncclSend(const void* data, std::size_t count, int /*type*/, int peer, ncclComm* communicator,
             void* /*stream*/) {
  const std::scoped_lock lock(communicator->ranks.mutex);
  communicator->ranks.messages[{communicator->rank, peer}].emplace_back(static_cast<const char*>(data),
                                                                        count);
  communicator->ranks.changed.notify_all();
  return 0;
}

int ncclRecv(void* data, std::size_t count, int /*type*/, int peer, ncclComm* communicator,
             void* /*stream*/) {
  receives().emplace_back([=] {
    std::unique_lock lock(communicator->ranks.mutex);
    std::deque<std::string>& messages = communicator->ranks.messages[{peer, communicator->rank}];
    communicator->ranks.changed.wait(lock, [&] { return !messages.empty() || communicator->is_aborted; });
    if (communicator->is_aborted) {
      return 3;
    }
    messages.front().copy(static_cast<char*>(data), count);
    messages.pop_front();
    return 0;
  });
  return 0;
}

// A reduction serves one thread that drives all ranks, and that only averages floats in place.
int ncclCommInitAll(ncclComm** /*communicators*/, int /*count*/, const int* /*devices*/) {
  return 0;
}

int ncclCommDestroy(ncclComm* /*communicator*/) {
  return 0;
}

int ncclGroupStart() {
  averaged().clear();
  return 0;
}

int ncclAllReduce(const void* from, void* to, std::size_t count, int type, int operation,
                  ncclComm* /*communicator*/, void* /*stream*/) {
  averaged().emplace_back(static_cast<float*>(to), count);
  return from == to && type == 7 && operation == 4 ? 0 : 4;
}

int ncclGroupEnd() {
  int result = 0;
  for (const auto& receive : std::exchange(receives(), {})) {
    result = std::max(result, receive());
  }
  for (std::size_t i = 0; !averaged().empty() && i < averaged().front().size(); ++i) {
    float sum = 0;
    std::ranges::for_each(averaged(), [&](std::span<float> it) { sum += it[i]; });
    std::ranges::for_each(averaged(),
                          [&](std::span<float> it) { it[i] = sum / static_cast<float>(averaged().size()); });
  }
  return result;
}

int ncclAllGather(const void* own, void* all, std::size_t count, int /*type*/, ncclComm* communicator,
                  void* /*stream*/) {
  auto& offers = communicator->ranks.offers;
  auto& meeting = communicator->ranks.meeting;
  offers[communicator->rank] = own;
  meeting.arrive_and_wait();
  for (std::size_t rank = 0; rank < offers.size(); ++rank) {
    std::memcpy(static_cast<float*>(all) + rank * count, offers[rank], count * sizeof(float));
  }
  meeting.arrive_and_wait();
  return communicator->ranks.result;
}
}
// NOLINTEND(readability-identifier-naming)
