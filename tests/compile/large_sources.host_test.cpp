// The index spares a later process the reading of a large source, and a precompiled header spares a further
// instantiation its parsing. Neither may ever serve what has changed.
#include <chrono>
#include <thread>

#include "core/format.hpp"
#include "core/text.hpp"
#include "support/source_test.hpp"

namespace kiln::test {
namespace {

class LargeSourceTest : public SourceTest {
 protected:
  LargeSourceTest() {
    std::string bulk;
    for (int i = 0; i < 12'000; ++i) {
      bulk += formatted("__device__ inline int f{0}(int n) {{ return n + {0}; }}\n", i);
    }
    scratch.write("second/bulk.cuh", bulk);
    scratch.write("second/value.cuh", "#define VALUE 7001");
    fs::create_directory(scratch / "first");
  }

  /// Has a lookup store the index, which takes only files that are older than a tick of their clock.
  void index() {
    fs::remove_all(cache / "v1/sources");
    for (int tries = 0; tries < 100; ++tries) {
      std::this_thread::sleep_for(std::chrono::milliseconds(60));
      ASSERT_NE(compile(source, program).binary, nullptr);
      if (!files_in(cache / "v1/sources").empty()) {
        return;
      }
    }
    FAIL() << "no index was stored";
  }

  Source source = write_main(R"(#include <bulk.cuh>
#include "value.cuh"
template <int N> __global__ void add(int* out) { *out = VALUE + N; })");
  ProgramOptions program = {.include_dirs = {scratch / "first", scratch / "second"}};
};

TEST_F(LargeSourceTest, IsFoundThroughTheIndexUntilAnythingThatItReadsChanges) {
  index();
  EXPECT_EQ(compile(source, program).outcome, WarmOutcome::cached);

  edit_unnoticeably("second/value.cuh", "#define VALUE 7002");
  EXPECT_TRUE(compiles_to(7002, source, program));

  index();
  scratch.write("first/value.cuh", "#define VALUE 7003");
  EXPECT_TRUE(compiles_to(7003, source, program));

  index();
  scratch.write("src/value.cuh", "#define VALUE 7004");
  EXPECT_TRUE(compiles_to(7004, source, program));

  index();
  scratch.write("src/main.cu", replace_all(read(source.path()), "*out = VALUE;", "*out = 07777;"));
  EXPECT_TRUE(compiles_to(4095, source, program));
  scratch.write("src/main.cu", replace_all(read(source.path()), "07777", "VALUE"));

  index();
  fs::remove(scratch / "src/value.cuh");
  EXPECT_TRUE(mentions(compile(source, program).binary->image, {", 7003;"}));
}

TEST_F(LargeSourceTest, IsReadAgainWhenALinkIsPointedElsewhere) {
  scratch.write("a/value.cuh", "#define VALUE 7005");
  scratch.write("b/value.cuh", "#define VALUE 7006");
  program.include_dirs.front() = scratch / "current";
  if (!link_directory(scratch / "a", scratch / "current")) {
    GTEST_SKIP() << "needs symbolic links";
  }
  index();
  fs::remove(scratch / "current");
  link_directory(scratch / "b", scratch / "current");
  EXPECT_TRUE(compiles_to(7006, source, program));
}

TEST_F(LargeSourceTest, GivesEachInstantiationItsOwnTextOptionsAndWarnings) {
  const auto expect_sum = [&](int n, int sum, std::string_view warning = "") {
    const WarmResult result =
        warm(runtime.program(source, program), {formatted("add<{}>", n)}, {.arch = "compute_90"})
            .results.at(0);
    ASSERT_EQ(result.outcome, WarmOutcome::compiled) << result.error;
    EXPECT_TRUE(mentions(result.binary->image, {formatted(", {};", sum)}));
    EXPECT_TRUE(mentions(result.binary->warnings, {warning}));
    EXPECT_EQ(result.binary->warnings.empty(), warning.empty()) << result.binary->warnings;
  };
  expect_sum(100, 7101);
  expect_sum(200, 7201);

  scratch.write("second/value.cuh", "#warning old\n#ifndef VALUE\n#define VALUE 8001\n#endif");
  expect_sum(100, 8101, "value.cuh(1)");
  expect_sum(200, 8201, "value.cuh(1)");

  program.defines = {{"VALUE", "9001"}};
  expect_sum(100, 9101, "value.cuh(1)");
  EXPECT_TRUE(mentions(
      warm(runtime.program(source, program), {"add<float>"}, {.arch = "compute_90"}).results.at(0).error,
      {"add<float>"}));
}

}  // namespace
}  // namespace kiln::test
