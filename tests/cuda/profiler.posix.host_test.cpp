#include "core/text.hpp"
#include "support/fixture.hpp"
#include "support/process.hpp"

namespace kiln::test {
namespace {

using ProfilerTest = RuntimeTest;

TEST_F(ProfilerTest, SeesARangeAroundEachCompileAndLoad) {
  const fs::path profiler = built("stand_in/libkiln_profiler.so");
  if (!fs::exists(profiler)) {
    GTEST_SKIP() << "NVTX's header was not found when this was built";
  }
  const Command launch{{built_program("kiln_launcher"), scratch.write("k.cu", "__global__ void k() {}"), "k"},
                       with_stand_in("90", {{"KILN_CACHE_DIR", cache}, {"NVTX_INJECTION64_PATH", profiler}})};

  EXPECT_TRUE(mentions(run(launch).out, {"kiln pushes compile ", "k.cu", "kiln pops\nkiln pushes load ",
                                         "kiln pops\nlaunched k"}));
  const std::string warm = run(launch).out;
  EXPECT_TRUE(warm.starts_with("kiln pushes load ")) << warm;
}

}  // namespace
}  // namespace kiln::test
