// An NCCL for the CPU harness, whose kernels have run by the time that they are launched.
#include "stand_in/nccl.hpp"

#include <cstring>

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
