// An NCCL for the CPU harness, whose kernels have run by the time that they are launched.
#include "stand_in/nccl.hpp"

#include <algorithm>
#include <cstring>
#include <span>

namespace {

/// Returns the tensors that the ranks of a group have offered to be averaged.
std::vector<std::span<float>>& averaged() {
  static std::vector<std::span<float>> tensors;
  return tensors;
}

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

int ncclCommGetAsyncError(ncclComm* /*communicator*/, int* result) {
  *result = 0;
  return 0;
}

// The next five serve one thread that drives all ranks, and that only averages floats in place.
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
  for (std::size_t i = 0; i < averaged().front().size(); ++i) {
    float sum = 0;
    std::ranges::for_each(averaged(), [&](std::span<float> it) { sum += it[i]; });
    std::ranges::for_each(averaged(),
                          [&](std::span<float> it) { it[i] = sum / static_cast<float>(averaged().size()); });
  }
  return 0;
}

int ncclAllGather(const void* own, void* all, std::size_t count, int /*type*/, ncclComm* communicator,
                  void* /*stream*/) {
  auto& [offers, meeting, result] = communicator->ranks;
  offers[communicator->rank] = own;
  meeting.arrive_and_wait();
  for (std::size_t rank = 0; rank < offers.size(); ++rank) {
    std::memcpy(static_cast<float*>(all) + rank * count, offers[rank], count * sizeof(float));
  }
  meeting.arrive_and_wait();
  return result;
}
}
// NOLINTEND(readability-identifier-naming)
