// An operation from outside the library gets all that a shipped one does.
#include "gated_swish/gated_swish.hpp"
#include "support/process.hpp"
#include "support/stand_in.hpp"

namespace kiln::test {
namespace {

class OwnOperationTest : public StandInTest {
 protected:
  static example::GatedSwishArgs args_of(const DeviceBuffer<BFloat16>& in, DeviceBuffer<BFloat16>& out,
                                         int rows) {
    return {.gate = in.view({rows, 8}), .up = in.view({rows, 8}), .y = out.view({rows, 8})};
  }

  Outcome gated_swish(Words arguments, Environment environment) {
    arguments.insert(arguments.begin(), built_program("gated_swish"));
    environment["KILN_CACHE_DIR"] = cache;
    return run({.arguments = arguments, .environment = environment});
  }
};

TEST_F(OwnOperationTest, ChecksItsArgumentsInItsOwnName) {
  DeviceBuffer<float> x(runtime, 16);
  EXPECT_TRUE(
      fails([&] { ops::run<example::GatedSwish>(runtime, {.gate = x.view({2, 8}), .up = x.view({4, 4})}); },
            ErrorCode::invalid_argument, {"gated_swish: up has the shape [4, 4], but must be [2, 8]"}));
}

TEST_F(OwnOperationTest, ALoadedCallAllocatesNothingAndDoesNotStartEarly) {
  const DeviceBuffer<BFloat16> in(runtime, 32);
  DeviceBuffer<BFloat16> out(runtime, 32);
  const example::GatedSwishArgs args = args_of(in, out, 4);
  ops::run<example::GatedSwish>(runtime, args);

  unsigned blocks = 0;
  unsigned attributes = 1;
  machine.on_launch = [&](const stand_in::Launch& launch) {
    blocks = launch.config.gridDimX;
    attributes = launch.config.numAttrs;
  };
  const int before = heap_allocations();
  ops::run<example::GatedSwish>(runtime, args);
  EXPECT_EQ(heap_allocations(), before);
  EXPECT_EQ(blocks, 4);
  EXPECT_EQ(attributes, 0);
}

TEST_F(OwnOperationTest, IsRecordedWarmedForAnotherGpuAndPreloadedWithoutNvrtc) {
  const fs::path manifest = scratch / "kernels.json";
  const fs::path warmed = scratch / "warmed";
  ops::register_operation(ops::operation_of<example::GatedSwish>());
  ops::register_operation(ops::operation_of<example::GatedSwish>());
  machine.gpus = {90, 80};
  {
    Runtime recording({.cache_dir = cache, .record = manifest});
    const DeviceBuffer<BFloat16> in(recording, 32);
    DeviceBuffer<BFloat16> out(recording, 32);
    ops::run<example::GatedSwish>(recording, args_of(in, out, 4));
  }
  {
    Runtime warming({.cache_dir = warmed});
    EXPECT_EQ(warm(warming, Manifest::file(manifest), {.arch = "8.0"}).count(WarmOutcome::compiled), 1);
  }

  Runtime deployed({.cache_dir = warmed, .on_miss = OnMiss::error, .nvrtc = "none", .device = 1});
  preload(deployed, Manifest::file(manifest)).wait();
  const int loads = machine.loads;
  const DeviceBuffer<BFloat16> in(deployed, 800);
  DeviceBuffer<BFloat16> out(deployed, 800);
  ops::run<example::GatedSwish>(deployed, args_of(in, out, 100));
  EXPECT_EQ(machine.loads, loads);
  EXPECT_EQ(machine.launches, 2);
}

TEST_F(OwnOperationTest, TheCommandSaysWhoCanWarmIt) {
  const fs::path manifest =
      scratch.write("kernels.json", R"({"ops": [{"op": "gated_swish", "dtype": "f16", "cols": 64}]})");
  const Outcome tool = run({.arguments = {built_program("kiln"), "warm", "--arch", "8.0", manifest}});
  EXPECT_NE(tool.status, 0);
  EXPECT_TRUE(mentions(tool.err, {"gated_swish", "register_operation", "kiln::warm"}));

  EXPECT_TRUE(mentions(gated_swish({manifest, "8.0"}, {}).out, {"Compiled 1 for 8.0"}));
}

TEST_F(OwnOperationTest, CannotTakeTheNameOfAnother) {
  ops::Operation impostor = ops::operation_of<example::GatedSwish>();
  impostor.name = "rms_norm";
  EXPECT_TRUE(fails([&] { ops::register_operation(impostor); }, ErrorCode::invalid_argument,
                    {"already called 'rms_norm'"}));
}

}  // namespace
}  // namespace kiln::test
