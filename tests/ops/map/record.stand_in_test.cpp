#include <kiln/ops/map.hpp>
#include <kiln/warm.hpp>

#include "support/stand_in.hpp"

namespace kiln::test {
namespace {

using MapRecordTest = StandInTest;

TEST_F(MapRecordTest, AFormulaIsRecordedWarmedForAnotherGpuAndRunWithoutNvrtc) {
  const auto run_formula = [](Runtime& on, std::int64_t rows) {
    DeviceBuffer<float> memory(on, 33 * rows);
    ops::map(on, {.formula = "// \"Zoë\" \\ x\ns = x * a",
                  .inputs = {{"x", Tensor(memory.data() + rows, {rows, 32})}},
                  .scalars = {{"a", static_cast<float>(rows)}},
                  .sums = {{"s", Tensor(memory.data(), {rows, 1})}}});
  };

  const fs::path manifest = scratch / "kernels.json";
  machine.gpus = {90, 80};
  {
    Runtime recording({.cache_dir = cache, .record = manifest});
    run_formula(recording, 4);
  }
  {
    Runtime warming({.cache_dir = scratch / "warmed"});
    EXPECT_GT(warm(warming, Manifest::file(manifest), {.arch = "8.0"}).count(WarmOutcome::compiled), 0);
  }

  Runtime deployed({.cache_dir = scratch / "warmed", .on_miss = OnMiss::error, .nvrtc = "none", .device = 1});
  run_formula(deployed, 300);
  EXPECT_EQ(machine.launches, 2);
}

}  // namespace
}  // namespace kiln::test
