// The stand-in driver has the name of a real one, tracks every object, and is as strict about contexts,
// but runs no kernel. Tests that link it set up and inspect its machine through this header. In another
// process, STAND_IN_GPUS ("90,80") and STAND_IN_DRIVER (12040) set it up.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <cuda.h>

namespace stand_in {

/// Returns a block's limit, from the table of technical specifications in the CUDA programming guide.
constexpr int max_shared_bytes(int capability) {
  if (capability == 75) {
    return 64 * 1024;
  }
  if (capability == 80 || capability == 87) {
    return 163 * 1024;
  }
  return (capability >= 90 && capability < 120 ? 227 : 99) * 1024;
}

inline constexpr int resident_threads = 1536;      // of a multiprocessor
inline constexpr std::size_t variable_bytes = 16;  // of every __device__ variable

struct Launch {
  const CUlaunchConfig& config;
  const std::string& symbol;
  const std::string& image;
  int device;
  int capability;
  unsigned long long context;
  void** arguments;

  template <class T>
  [[nodiscard]] T argument(int index) const {
    return *static_cast<const T*>(arguments[index]);
  }
};

/// The stand-in encodes a tensor map as this.
struct TensorMap {
  void* address;
  CUtensorMapDataType type;
  CUtensorMapSwizzle swizzle;
  CUtensorMapL2promotion promotion;
  CUtensorMapFloatOOBfill fill;
  std::array<std::uint64_t, 5> sizes = {};
  std::array<std::uint64_t, 4> stride_bytes = {};
  std::array<std::uint16_t, 5> box = {};
  std::array<std::uint16_t, 5> steps = {};
};

/// Holds one of cuBLASLt's algorithms, as it describes itself.
struct MatmulAlgorithm {
  int id;
  int splits;
};

struct Machine {
  int driver_version = 13990;    ///< newer than any NVRTC
  std::vector<int> gpus = {90};  ///< their capabilities
  CUresult init_result = CUDA_SUCCESS;
  CUresult load_result = CUDA_SUCCESS;
  CUresult launch_result = CUDA_SUCCESS;
  std::function<void(const Launch&)> on_launch;
  float clock = 0;  ///< what events record, in milliseconds. Only a test moves it
  bool is_capturing = false;
  bool has_memory_pools = true;
  bool has_peer_access = false;
  bool takes_host_memory = false;  ///< any address counts as the GPU's. STAND_IN_HOST_MEMORY sets it too
  int largest_cluster = 16;        ///< STAND_IN_CLUSTER sets it too. A launch with a larger cluster fails
  CUstream last_awaited = nullptr;

  // The stand-in is also a cuBLASLt, which does compute its matmuls. It has three algorithms, of which the
  // last needs a workspace.
  std::size_t cublaslt_version = 130100;
  std::vector<unsigned> missing_epilogues;
  int algorithms = 3;
  std::vector<MatmulAlgorithm> first_algorithms;  ///< those that it suggests first; the rest are plain
  int missing_epilogue_status = 0;
  int check_status = 0;
  int matmul_status = 0;
  int last_compute = 0;
  std::function<void(int algorithm, unsigned epilogue)> on_matmul;

  // These count the calls so far.
  std::atomic<int> inits = 0;
  std::atomic<int> loads = 0;
  std::atomic<int> functions = 0;  ///< kernels loaded into a context
  std::atomic<int> launches = 0;
  std::atomic<int> attribute_changes = 0;
  std::atomic<int> matmul_plans = 0;
  std::atomic<int> pointer_lookups = 0;
  std::atomic<int> event_waits = 0;
  std::atomic<int> unsafe_calls = 0;  ///< those that would spoil a global capture on another stream

  // These count what exists now.
  std::atomic<int> libraries = 0;
  std::atomic<int> primary_references = 0;
  std::atomic<int> allocations = 0;
  std::atomic<int> streams = 0;
  std::atomic<int> events = 0;
};

/// Forgets everything, and returns a new machine.
Machine& reset();

/// Creates a context that is not a primary one. It is not made current.
CUcontext create_context(int device);

/// Does what cuDevicePrimaryCtxReset does.
void reset_device(int device);

}  // namespace stand_in

/// Returns the machine, for tests that did not link the stand-in.
extern "C" stand_in::Machine* stand_in_machine();

/// Sets `on_launch`, for tests in other languages.
extern "C" void stand_in_watch(void (*watch)(const CUlaunchConfig* config, void** arguments, int device));
