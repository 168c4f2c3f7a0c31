#include <algorithm>

#include <kiln/ops/dense.hpp>
#include <kiln/ops/norm.hpp>

#include "cuda/cublaslt_interface.hpp"
#include "support/stand_in.hpp"

namespace kiln::test {
namespace {

/// On the stand-in's clock, algorithm 1 is the fastest, though cuBLASLt suggests it second.
class MatmulPlanTest : public StandInTest {
 protected:
  MatmulPlanTest() {
    machine.on_matmul = [this](int algorithm, unsigned /*epilogue*/) {
      algorithms.push_back(algorithm);
      machine.clock += algorithm == 1 ? 0.1F : 0.12F;
    };
  }

  /// Returns a matmul of 16 by 16 floats, whose `a` starts `offset` floats into its memory.
  ops::MatmulArgs small_matmul(int offset = 0) {
    return {.a = {memory.data() + offset, {16, 16}},
            .b = {memory.data() + 512, {16, 16}},
            .c = {memory.data() + 1024, {16, 16}}};
  }

  /// Returns the algorithms that one tuned matmul runs in a new process.
  std::vector<int> tuned_run() {
    Runtime fresh(options());
    ops::MatmulArgs args = small_matmul();
    args.options.tune = true;
    algorithms.clear();
    ops::matmul(fresh, args);
    return algorithms;
  }

  DeviceBuffer<float> memory{runtime, std::vector(4096, 1.0F)};
  std::vector<int> algorithms;
};

TEST_F(MatmulPlanTest, IsMadeOnceForEachShapeAndAlignment) {
  for (const int offset : {0, 0, 64, 1, 3, 4, 8}) {
    ops::matmul(runtime, small_matmul(offset));
  }
  EXPECT_EQ(machine.matmul_plans, 3);
  EXPECT_EQ(machine.allocations, 1);
}

TEST_F(MatmulPlanTest, EitherAxisOfXOfAWeightAndOfItsGradientMayBeTheDenseOne) {
  const auto by_rows = [&](int offset) { return Tensor(memory.data() + offset, {16, 16}); };
  const auto by_columns = [&](int offset) { return Tensor(memory.data() + offset, {16, 16}, {1, 16}); };
  ops::linear(runtime, {.x = by_columns(0), .weight = by_columns(256), .y = by_rows(512)});
  ops::linear_backward(runtime, {.dy = by_rows(512),
                                 .x = by_columns(0),
                                 .weight = by_columns(256),
                                 .dx = by_rows(768),
                                 .dweight = by_columns(1024)});
  EXPECT_EQ(algorithms.size(), 3);
  EXPECT_EQ(machine.launches, 0);
}

TEST_F(MatmulPlanTest, AWinnerIsRememberedForItsVersionAndCheckedAgain) {
  EXPECT_GT(tuned_run().size(), 3);
  EXPECT_EQ(tuned_run(), std::vector{1});

  ++machine.cublaslt_version;
  EXPECT_GT(tuned_run().size(), 3);

  machine.algorithms = 1;
  EXPECT_EQ(std::ranges::count(tuned_run(), 1), 0);
  EXPECT_EQ(tuned_run(), std::vector{0});
}

TEST_F(MatmulPlanTest, TuningWaitsUntilTheCaptureIsOver) {
  ops::MatmulArgs args = small_matmul();
  args.options.tune = true;
  machine.is_capturing = true;
  ops::matmul(runtime, args);
  EXPECT_EQ(algorithms, std::vector{2});

  machine.is_capturing = false;
  ops::matmul(runtime, args);
  EXPECT_EQ(algorithms.back(), 1);
}

TEST_F(MatmulPlanTest, PlanningAndTuningSpoilNoCaptureOnAnotherStream) {
  ops::MatmulArgs args = small_matmul();
  args.beta = 1;
  args.options.tune = true;
  const int before = machine.unsafe_calls;
  ops::matmul(runtime, args);
  EXPECT_GT(algorithms.size(), 3);
  EXPECT_EQ(machine.unsafe_calls, before);
}

TEST_F(MatmulPlanTest, NoStatusIsDropped) {
  machine.matmul_status = 13;
  EXPECT_TRUE(fails([&] { ops::matmul(runtime, small_matmul()); }, ErrorCode::library_failed,
                    {"cuBLASLt 13.1.0", "16x16x16 f32", "EXECUTION_FAILED"}));
  machine.algorithms = 0;
  EXPECT_TRUE(
      fails([&] { ops::matmul(runtime, small_matmul(1)); }, ErrorCode::library_failed, {"matmul", "no way"}));
}

TEST_F(MatmulPlanTest, NorIsThatOfCheckingAStoredWinner) {
  tuned_run();
  machine.check_status = 13;
  EXPECT_TRUE(fails([&] { tuned_run(); }, ErrorCode::library_failed, {"cannot check", "EXECUTION_FAILED"}));
}

TEST_F(MatmulPlanTest, OnlyARefusalOfAnEpilogueLeadsToTheFallback) {
  machine.missing_epilogues = {cuda::lt::with_relu};
  const auto with_status = [&](int status) {
    machine.missing_epilogue_status = status;
    Runtime fresh(options());
    ops::MatmulArgs args = small_matmul();
    args.activation = ops::Activation::relu;
    ops::matmul(fresh, args);
  };

  with_status(static_cast<int>(cuda::lt::Status::not_supported));
  with_status(static_cast<int>(cuda::lt::Status::invalid_value));
  EXPECT_EQ(machine.launches, 2);
  EXPECT_TRUE(fails([&] { with_status(13); }, ErrorCode::library_failed, {"cannot plan"}));
}

TEST_F(MatmulPlanTest, AsksForLessPrecisionOnlyOnRequestAndNeverRoundsAlpha) {
  using cuda::lt::Compute;
  const auto compute_for = [&](DType dtype, ops::Accumulation accumulation, float alpha) {
    const auto at = [&](int offset) { return Tensor(memory.data() + offset, dtype, {16, 16}); };
    Runtime fresh(options());
    ops::matmul(fresh, {.a = at(0), .b = at(512), .c = at(1024), .alpha = alpha, .options = {accumulation}});
    return static_cast<Compute>(machine.last_compute);
  };
  EXPECT_EQ(compute_for(DType::f32, ops::Accumulation::f32, 1), Compute::f32);
  EXPECT_EQ(compute_for(DType::f32, ops::Accumulation::tf32, 1), Compute::tf32);
  EXPECT_EQ(compute_for(DType::f16, ops::Accumulation::f32, 1), Compute::f32);
  EXPECT_EQ(compute_for(DType::f16, ops::Accumulation::f16, 0.5F), Compute::f16);
  EXPECT_EQ(compute_for(DType::f16, ops::Accumulation::f16, 1e5F), Compute::f32);
}

TEST_F(MatmulPlanTest, WithoutCublasLtEverythingElseWorks) {
  RuntimeOptions without = options();
  without.cublaslt = scratch / "absent";
  Runtime host(without);
  ops::rms_norm(host, {.x = memory.view({8}), .y = memory.view({8})});
  EXPECT_TRUE(fails([&] { ops::matmul(host, small_matmul()); }, ErrorCode::no_library,
                    {"cuBLASLt was not found", "KILN_CUBLASLT", "absent"}));
}

TEST_F(MatmulPlanTest, ARecordingOfFusedCallsServesTheFallbacksAndPreloadsCublasLt) {
  const auto train = [&](Runtime& on, std::int64_t rows, int offset, bool fuse) {
    const auto at = [&](int part, const Dims& shape) {
      return Tensor(memory.data() + std::int64_t{512} * part + offset, shape);
    };
    ops::linear(on, {.x = at(0, {rows, 16}),
                     .weight = at(1, {16, 16}),
                     .bias = at(2, {16}),
                     .y = at(3, {rows, 16}),
                     .activation = ops::Activation::relu,
                     .options = {.fuse = fuse}});
    ops::linear_backward(on, {.dy = at(3, {rows, 16}),
                              .x = at(0, {rows, 16}),
                              .dweight = at(1, {16, 16}),
                              .dbias = at(2, {16}),
                              .options = {.fuse = fuse}});
  };
  RuntimeOptions recording = options();
  recording.record = scratch / "app.json";
  {
    Runtime host(recording);
    train(host, 24, 0, true);
  }
  EXPECT_EQ(machine.launches, 0);
  const Manifest manifest = Manifest::file(scratch / "app.json");
  ASSERT_TRUE(warm(runtime, manifest).complete());

  RuntimeOptions locked = options();
  locked.on_miss = OnMiss::error;
  Runtime production(locked);
  const int plans = machine.matmul_plans;
  preload(production, manifest).wait();
  EXPECT_GT(machine.matmul_plans, plans);

  const int loads = machine.loads;
  for (const std::int64_t rows : {0, 1, 2, 3, 8, 9, 16, 24}) {
    train(production, rows, 0, false);
    train(production, rows, 1, true);
  }
  EXPECT_EQ(machine.loads, loads);
}

}  // namespace
}  // namespace kiln::test
