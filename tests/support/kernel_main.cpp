// The kernel tests' entry point. Without a GPU it starts again with the harness's driver and NVRTC in its
// environment, where kiln finds them as it would the real ones.
#include <cstdio>

#ifndef _WIN32
#include <unistd.h>
#endif

#include "platform/environment.hpp"
#include "support/kernel_test.hpp"
#include "support/process.hpp"

namespace kiln::test {

bool on_harness() {
  return platform::variable("KILN_NVRTC") == harness_directory().string();
}

#ifndef _WIN32  // it has no harness
namespace {

bool wants_harness() {
  if (on_harness() || platform::variable("KILN_REQUIRE_GPU") == "1" ||
      !fs::exists(harness_directory() / "libcuda.so.1")) {
    return false;
  }
  try {
    return platform::variable("KILN_TEST_HARNESS") == "1" || Runtime().devices().empty();
  } catch (const Error&) {
    return true;
  }
}

}  // namespace
#endif

}  // namespace kiln::test

int main(int argc, char** argv) try {
  using namespace kiln::test;
#ifndef _WIN32
  if (wants_harness()) {
    const ScopedEnvironment harness({{"LD_LIBRARY_PATH", harness_directory()},
                                     {"KILN_NVRTC", harness_directory()},
                                     {"KILN_CUBLASLT", harness_directory() / "libcuda.so.1"},
                                     {"KILN_CUFILE", harness_directory() / "libcuda.so.1"},
                                     {"KILN_NCCL", harness_directory() / "libcuda.so.1"}});
    execv("/proc/self/exe", argv);
    std::perror("cannot start again on the harness");
    return 1;
  }
#endif

  // With neither a GPU nor the harness they fail, so that a broken kernel cannot pass as skipped.
  const ScopedEnvironment required(Environment{{"KILN_REQUIRE_GPU", "1"}});
  testing::InitGoogleTest(&argc, argv);
  if (!testing::GTEST_FLAG(list_tests)) {
    std::printf("Kernels run on %s.\n", on_harness() ? "the CPU harness" : "the GPU");
  }
  return RUN_ALL_TESTS();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
