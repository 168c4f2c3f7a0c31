#include "ops/channel_norm/check.hpp"

#include "cuda/nccl.hpp"
#include "ops/channel_norm/describe.hpp"
#include "support/check_test.hpp"
#include "support/choice_test.hpp"

namespace kiln::test {
namespace {

using ChannelCheckTest = CheckTest;
using ChannelChoiceTest = ChoiceTest;

TEST_F(ChannelCheckTest, BatchNormNamesWhatIsWrong) {
  using Args = ops::BatchNormArgs;
  const Args good{.x = at(0, {2, 3, 4}), .y = at(100, {2, 3, 4})};
  const auto refuses = [&](const Args& args, std::string_view message) {
    return refused("batch_norm", [&] { ops::batch_norm(runtime, args); }, message);
  };

  EXPECT_TRUE(refuses(with(good, &Args::x, at(0, {24})), "needs at least a batch axis and a channel axis"));
  EXPECT_TRUE(refuses(with(good, &Args::x, at(0, {2, 3, 4}, {12, 1, 3})), "its last 2 axes must be dense"));
  EXPECT_TRUE(refuses(with(good, &Args::weight, at(200, {4})),
                      "weight has the shape [4], but must have [3] to go with x"));
  EXPECT_TRUE(refuses(with(good, &Args::y, {}), "y is required"));
  EXPECT_TRUE(refuses(with(good, &Args::y, at(100, DType::f16, {2, 3, 4})), "y is f16, but x is f32"));
  EXPECT_TRUE(refuses(with(good, &Args::y, at(4, {2, 3, 4})), "y overlaps x"));
  EXPECT_TRUE(refuses(with(good, &Args::residual, at(200, {2, 4, 3})), "residual has the shape [2, 4, 3]"));
  EXPECT_TRUE(refuses(with(good, &Args::mean, at(200, DType::f16, {3})), "mean is f16, but must be f32"));
  EXPECT_TRUE(refuses(with(good, &Args::running_mean, at(101, {3})), "running_mean overlaps y"));
  EXPECT_TRUE(refuses(with(good, &Args::training, false), "running_mean is required"));
  EXPECT_TRUE(refuses(with(good, &Args::momentum, -1), "momentum is -1"));
  EXPECT_TRUE(refuses(with(good, &Args::eps, NAN), "eps is nan"));
}

TEST_F(ChannelCheckTest, SoDoItsStepsAndItsBackwardPass) {
  const ops::BatchNormArgs args{
      .x = at(0, {2, 3}), .y = at(100, {2, 3}), .mean = at(200, {3}), .rstd = at(210, {3})};
  EXPECT_TRUE(refused(
      "batch_norm_statistics", [&] { ops::batch_norm_statistics(runtime, args, at(300, {6})); },
      "record has 6 elements, but must have 7"));
  EXPECT_TRUE(refused(
      "batch_norm_merge", [&] { ops::batch_norm_merge(runtime, args, at(300, {7, 2})); },
      "records has the shape [7, 2], but must be [ranks, 7]"));
  EXPECT_TRUE(refused(
      "batch_norm_apply", [&] { ops::batch_norm_apply(runtime, with(args, &ops::BatchNormArgs::rstd, {})); },
      "mean and rstd are required"));

  using Args = ops::BatchNormBackwardArgs;
  const Args good{
      .dy = args.y, .x = args.x, .mean = args.mean, .rstd = args.rstd, .dx = args.y, .relu = true};
  const auto refuses = [&](const Args& bad, std::string_view message) {
    return refused("batch_norm_backward", [&] { ops::batch_norm_backward(runtime, bad); }, message);
  };
  EXPECT_TRUE(refuses(with(good, &Args::mean, {}), "mean is required"));
  EXPECT_TRUE(refuses(with(good, &Args::dresidual, at(300, {2, 3})), "residual is required"));
  EXPECT_TRUE(
      refuses(with(with(good, &Args::relu, false), &Args::dresidual, args.y), "dresidual overlaps dx"));
}

TEST_F(ChannelCheckTest, GroupsMustDivideTheChannels) {
  for (const std::int64_t groups : {0, -2, 4}) {
    EXPECT_TRUE(refused(
        "group_norm",
        [&] { ops::group_norm(runtime, {.x = at(0, {2, 6, 4}), .y = at(100, {2, 6, 4}), .groups = groups}); },
        formatted("groups is {}, but must divide the 6 channels of x", groups)));
  }
}

TEST_F(ChannelCheckTest, AMissingOrWrongNcclIsNamed) {
  EXPECT_TRUE(
      fails([] { cuda::Nccl("none"); }, ErrorCode::no_library, {"NCCL was not found", "KILN_NCCL is none"}));
  EXPECT_TRUE(fails([] { cuda::Nccl(built("decoy/libnvrtc.so.13")); }, ErrorCode::no_library,
                    {"has no ncclGetVersion"}));
}

TEST_F(ChannelChoiceTest, ARecordingCoversBothNormsAndPasses) {
  for (int trial = 0; trial < 200; ++trial) {
    const bool is_batch = one_in(2);
    const bool is_forward = one_in(2);
    const DType dtype = pick_type("dtype");
    const ops::Channels layout = pick_flag("channels_last") ? ops::Channels::last : ops::Channels::first;
    const bool has_gate = pick_flag(is_batch ? "relu" : "silu");
    const bool has_residual = is_batch && pick_flag("residual");
    warm(formatted("{}_norm{}", is_batch ? "batch" : "group", is_forward ? "" : "_backward"));

    const Dims shape(any_rows(), 16, 16);
    const Tensor x = place(dtype, shape);
    const Tensor y = place(dtype, shape);
    const Tensor residual = place(dtype, shape, has_residual);
    const Tensor mean = place(DType::f32, is_batch ? Dims(16) : Dims(shape[0], 2));
    const auto check = [&] {
      if (is_batch) {
        return is_forward ? ops::check_channel_norm(ops::BatchNormArgs{
                                .x = x, .y = y, .channels = layout, .residual = residual, .relu = has_gate})
                          : ops::check_channel_norm(ops::BatchNormBackwardArgs{.dy = y,
                                                                               .x = x,
                                                                               .mean = mean,
                                                                               .rstd = mean,
                                                                               .channels = layout,
                                                                               .residual = residual,
                                                                               .relu = has_gate});
      }
      return is_forward ? ops::check_channel_norm(ops::GroupNormArgs{
                              .x = x, .y = y, .channels = layout, .groups = 2, .silu = has_gate})
                        : ops::check_channel_norm(ops::GroupNormBackwardArgs{.dy = y,
                                                                             .x = x,
                                                                             .mean = mean,
                                                                             .rstd = mean,
                                                                             .channels = layout,
                                                                             .groups = 2,
                                                                             .silu = has_gate});
    };

    using enum ops::ChannelTask;
    const ops::CheckedChannelNorm checked = check();
    for (const ops::ChannelTask task :
         {is_forward ? moments : gradient_sums, is_forward ? apply : apply_backward}) {
      ASSERT_TRUE(is_warm(ops::ChannelVariant{checked.options, task, checked.pack_size}.recipe()));
    }
    ASSERT_TRUE(is_recorded_whole(checked.options));
  }
}

TEST_F(ChannelChoiceTest, NoPlanHasMorePartialResultsThanAWorkspaceAllowsFor) {
  for (int trial = 0; trial < 5000; ++trial) {
    const std::int64_t pack_size = 1 << below(4);
    const ops::TileProblem problem{1 + below(2 << below(10)), any_rows(), any_width(), one_in(2)};
    const std::int64_t cols = problem.places * (problem.rows_are_adjacent ? 1 : pack_size);
    const std::int64_t blocks = 1 + below(1000);
    ASSERT_LE(ops::plan_few_tiles(problem, blocks).bands() * cols,
              ops::most_band_columns(problem.slabs, cols, blocks));
  }
}

}  // namespace
}  // namespace kiln::test
