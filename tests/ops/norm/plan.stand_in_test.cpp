#include <kiln/ops/norm.hpp>

#include "deploy/warm_list.hpp"
#include "ops/choice.hpp"
#include "ops/norm/backward_plan.hpp"
#include "runtime/access.hpp"

namespace kiln::test {
namespace {

using NormChoiceTest = ChoiceTest;

TEST_F(NormChoiceTest, AProblemsKernelsCoverEveryBatchSizeStrideAndAlignment) {
  for (int trial = 0; trial < 200; ++trial) {
    const Norm kind = one_in(2) ? Norm::layer : Norm::rms;
    const std::int64_t cols = any_width();
    const DType x = pick_type("dtype");
    const DType parameters = pick_type("weight_dtype");
    const DType y = pick_type("out_dtype");
    const DType residual = pick_type("residual_dtype");
    const bool has_residual = pick_flag("residual");
    const bool has_weight = pick_flag("weight");
    const bool has_bias = kind == Norm::layer && pick_flag("bias");
    warm(kind == Norm::layer ? "layer_norm" : "rms_norm", {{"cols", {std::to_string(cols)}}});

    for (int call = 0; call < 2; ++call) {
      const Dims shape(any_rows(), cols);
      const ops::LayerNormArgs args{.x = place(x, shape),
                                    .weight = place(parameters, {cols}, has_weight),
                                    .bias = place(parameters, {cols}, has_bias),
                                    .y = place(y, shape),
                                    .residual = place(residual, shape, has_residual)};
      ASSERT_TRUE(is_warm([&](Runtime& on, StreamRef stream) {
        kind == Norm::layer
            ? ops::layer_norm(on, args, stream)
            : ops::rms_norm(on, {.x = args.x, .weight = args.weight, .y = args.y, .residual = args.residual},
                            stream);
      }));
    }
  }
}

TEST_F(NormChoiceTest, SoDoThoseOfTheBackwardPass) {
  for (int trial = 0; trial < 200; ++trial) {
    const Norm kind = one_in(2) ? Norm::layer : Norm::rms;
    const std::int64_t cols = any_width();
    const DType dx = pick_type("dtype");
    const DType parameters = pick_type("weight_dtype");
    const DType dy = pick_type("out_dtype");
    const DType x = pick_type("x_dtype");
    const DType y = pick_type("y_dtype");
    const DType gradients = pick_type("dweight_dtype");
    const bool from_output = pick_flag("from_output");
    const bool has_dsum = pick_flag("dsum");
    const bool has_weight = pick_flag("weight");
    const bool has_dweight = pick_flag("dweight");
    const bool has_bias = kind == Norm::layer && pick_flag("bias");
    const bool has_dbias = kind == Norm::layer && pick_flag("dbias");
    warm(kind == Norm::layer ? "layer_norm_backward" : "rms_norm_backward",
         {{"cols", {std::to_string(cols)}}});

    for (int call = 0; call < 2; ++call) {
      const Dims shape(any_rows(), cols);
      const ops::LayerNormBackwardArgs args{.dy = place(dy, shape),
                                            .x = place(x, shape, !from_output),
                                            .weight = place(parameters, {cols}, has_weight),
                                            .bias = place(parameters, {cols}, has_bias),
                                            .y = place(y, shape, from_output),
                                            .mean = place(DType::f32, {shape[0]}),
                                            .rstd = place(DType::f32, {shape[0]}),
                                            .dx = place(dx, shape),
                                            .dweight = place(gradients, {cols}, has_dweight),
                                            .dbias = place(gradients, {cols}, has_dbias),
                                            .dsum = place(dx, shape, has_dsum)};
      const ops::RmsNormBackwardArgs rms{args.dy,   args.x,  args.weight,  args.y,
                                         args.rstd, args.dx, args.dweight, args.dsum};
      ASSERT_TRUE(is_warm([&](Runtime& on, StreamRef stream) {
        kind == Norm::layer ? ops::layer_norm_backward(on, args, stream)
                            : ops::rms_norm_backward(on, rms, stream);
      }));
    }
  }
}

TEST_F(NormChoiceTest, ABackwardPlanHoldsItsRowWithinTheLimitsOfTheGpu) {
  for (int trial = 0; trial < 4000; ++trial) {
    const auto type = [&] { return static_cast<DType>(below(3)); };
    const ops::NormBackwardOptions options{{Norm::layer, one_in(2) ? Saved::input : Saved::output, type(),
                                            type(), type(), type(), one_in(2), one_in(2), one_in(2)},
                                           type(),
                                           one_in(2),
                                           one_in(2),
                                           any_width()};
    const ops::Batch batch{any_rows(), static_cast<ops::Alignment>(below(2)), 0,
                           static_cast<int>(1 + below(max_row_blocks))};
    const ops::Gpu gpu =
        std::array{ops::Gpu{7, 5}, ops::Gpu{8, 0}, ops::Gpu{8, 6}, ops::Gpu{9, 0}, ops::Gpu{12, 0}}.at(
            below(5));

    const ops::NormBackwardPlan plan = ops::plan_norm_backward(options, batch, gpu);
    ASSERT_LE(plan.rows.cluster, batch.largest_cluster);
    ASSERT_LE(plan.config.shared_bytes, ops::shared_bytes_for(1, gpu));

    // A context gets the usual plan or the one without clusters, and the usual plan's number of teams.
    const ops::NormBackwardPlan usual = ops::plan_norm_backward(options, {batch.rows, batch.alignment}, gpu);
    if (plan.teams > 0) {
      ASSERT_TRUE(plan.kernel == usual.kernel || plan.rows.cluster == 1) << options.cols;
      ASSERT_EQ(usual.teams % plan.team_multiple(), 0) << options.cols;
    }
    ASSERT_TRUE(plan.rows.slots == 0 ||
                std::int64_t{plan.rows.slots} * plan.rows.threads * plan.rows.cluster >=
                    options.cols / plan.rows.pack_size);
  }
}

TEST_F(NormChoiceTest, EveryWidthGetsATeamThatTheKernelSupports) {
  for (const int pack_size : {4, 8}) {
    for (std::int64_t cols = 1; cols < 1LL << 33; cols += 1 + cols / 200) {
      const ops::RowPlan plan =
          ops::plan_fixed_width({{1, ops::Alignment::elements}, cols, pack_size}, 1, {9, 0});
      const bool is_part_of_a_warp = 32 % plan.threads == 0;
      const bool is_whole_block = plan.threads % 32 == 0 && plan.rows_per_block() == 1;
      ASSERT_TRUE(is_part_of_a_warp || is_whole_block) << cols;
      ASSERT_EQ(plan.threads * plan.rows_per_block() % 32, 0) << cols;
      ASSERT_LE(plan.threads * plan.rows_per_block(), 1024) << cols;
    }
  }
}

TEST_F(NormChoiceTest, PersistentTeamsHaveWholePairsOfWarpsAndFillMostOfAMultiprocessor) {
  for (const DType type : {DType::bf16, DType::f32}) {
    for (std::int64_t cols = 768; cols <= 16384; cols += 64) {
      const ops::NormBackwardOptions options{
          {Norm::layer, Saved::input, type, type, type, type, true, false, false}, type, true, true, cols};
      const ops::RowPlan rows = ops::plan_norm_backward(options, {100'000}, {9, 0}).rows;
      const ops::NormResidency residency(options, rows);
      ASSERT_EQ(rows.threads % 64, 0) << cols;
      ASSERT_GE(residency.blocks * rows.threads, 320) << cols;
      ASSERT_GE(residency.blocks * residency.block_round_bytes * residency.rounds_per_tick, 40'000) << cols;
    }
  }
}

TEST_F(NormChoiceTest, WideRowsDoNotSpill) {
  deploy::WarmList list(*detail::Access::state(runtime), {.arch = "9.0"});
  const ops::FieldLists widths = {{"dtype", {"f32", "bf16"}}, {"cols", {"4096", "16384", "24576", "100000"}}};
  list.add_operation(runtime, *ops::find_operation("layer_norm"), widths);

  for (const WarmResult& result : list.run().results) {
    ASSERT_EQ(result.kernels.size(), 1) << result.error;
    EXPECT_EQ(result.kernels.front().stack_bytes, 0) << result.kernels.front().name;
  }
}

}  // namespace
}  // namespace kiln::test
