#include "support/gpu.hpp"

#include "platform/environment.hpp"

namespace kiln::test {

void GpuTest::SetUp() {
  try {
    RecordProperty("gpu", runtime.devices().front().name);
  } catch (const Error& error) {
    if (platform::variable("KILN_REQUIRE_GPU") == "1") {
      FAIL() << error.what();
    }
    GTEST_SKIP() << "needs a GPU: " << error.what();
  }
}

}  // namespace kiln::test
