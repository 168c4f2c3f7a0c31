#pragma once

#include "support/gpu.hpp"
#include "support/warmed_kernels.hpp"

namespace kiln::test {

/// Whether this process runs kernels on the CPU harness, as the kernel tests do where there is no GPU.
bool on_harness();

/// Where the harness lies, with the cache of what it has compiled.
inline fs::path harness_directory() {
  return built("harness");
}

/// For tests of kernels' results, which are written once for the GPU and the harness.
class KernelTest : public GpuTest {
 protected:
  KernelTest() : GpuTest(on_harness() ? harness_directory() / "cache" : fs::path(), {}, true) {}

  /// Every test also shows that a recording of its calls warms each kernel that they launched.
  void TearDown() override {
    if (!kernels_asked_of(runtime).empty()) {
      EXPECT_TRUE(warms_what_was_asked(Manifest::file(recorded_calls), runtime, runtime.devices().front()));
    }
  }

  /// The harness is slow, so sizes and counts that only add more of the same have a smaller value for it.
  template <class T>
  static T scaled(const T& on_gpu, const T& on_cpu) {
    return on_harness() ? on_cpu : on_gpu;
  }
};

}  // namespace kiln::test
