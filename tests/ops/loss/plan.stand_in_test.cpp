#include <algorithm>

#include <kiln/ops/loss.hpp>

#include "ops/choice.hpp"
#include "ops/common/row_plan.hpp"

namespace kiln::test {
namespace {

using LossChoiceTest = ChoiceTest;

TEST_F(LossChoiceTest, CrossEntropysKernelsCoverEveryBatchSizeAndAlignment) {
  for (int trial = 0; trial < 200; ++trial) {
    const bool forward = one_in(2);
    const DType dtype = pick_type("dtype");
    const bool has_gradient = !forward || pick_flag("gradient");
    const std::int64_t cols = any_width();
    warm(forward ? "cross_entropy" : "cross_entropy_backward", {{"cols", {std::to_string(cols)}}});

    for (int call = 0; call < 2; ++call) {
      const std::int64_t rows = any_rows();
      const Tensor logits = place(dtype, {rows, cols});
      const Tensor labels = place(DType::i64, {rows});
      const Tensor per_row = place(DType::f32, {rows});
      const Tensor dlogits = place(dtype, {rows, cols}, has_gradient);
      ASSERT_TRUE(is_warm([&](Runtime& on, StreamRef stream) {
        forward ? ops::cross_entropy(on, {logits, labels, per_row, {}, dlogits}, stream)
                : ops::cross_entropy_backward(on, {logits, labels, per_row, dlogits}, stream);
      }));
    }
  }
}

TEST_F(LossChoiceTest, CrossEntropysKernelsCoverEveryLimitOnClusters) {
  const ops::Operation& operation = *ops::find_operation("cross_entropy");
  const ops::Gpu gpu{9, 0};
  for (int trial = 0; trial < 500; ++trial) {
    const bool has_gradient = one_in(2);
    const ops::Batch batch{any_rows(), static_cast<ops::Alignment>(below(2)), 0,
                           static_cast<int>(1 + below(max_row_blocks))};
    const ops::RowProblem rows(batch, 8192 + 4 * any_width(), 4);
    const ops::RowPlan plan =
        has_gradient ? ops::plan_any_width(rows, sizeof(float), gpu) : ops::plan_one_pass(rows, gpu);
    ASSERT_LE(plan.cluster, batch.largest_cluster);

    const ops::FieldLists fields = {{"dtype", {"f32"}},
                                    {"cols", {std::to_string(rows.cols)}},
                                    {"gradient", {has_gradient ? "true" : "false"}}};
    const auto warmed = ops::kernels_of(operation, ops::expand_problems(operation, fields).at(0), gpu);
    ASSERT_TRUE(std::ranges::any_of(warmed, [&](const ops::KernelName& kernel) {
      return kernel.text().find(template_argument(plan)) != std::string::npos;
    })) << rows.cols;
  }
}

TEST_F(LossChoiceTest, AnExpandedDlossIsNotCopied) {
  warm("cross_entropy_backward", {{"dtype", {"f32"}}, {"cols", {"16"}}});
  const Tensor logits = place(DType::f32, {2, 3, 16});
  const ConstTensor dloss(place(DType::f32, {}).data(), DType::f32, {2, 3}, {0, 0});
  EXPECT_TRUE(is_warm([&](Runtime& on, StreamRef stream) {
    ops::cross_entropy_backward(on, {logits, place(DType::i64, {6}), place(DType::f32, {6}), logits, dloss},
                                stream);
  }));
}

TEST_F(LossChoiceTest, TheFocalKernelsAndWorkspaceCoverEveryBatchSizeAndAlignment) {
  for (int trial = 0; trial < 200; ++trial) {
    const DType dtype = pick_type("dtype");
    const bool has_gradient = pick_flag("gradient");
    const bool has_loss = !has_gradient || pick_flag("loss");
    const float gamma = pick_flag("gamma_is_2") ? 2 : 1.5F;
    const std::int64_t cols = 1 + below(2 << below(11));
    warm("focal_loss", {{"cols", {std::to_string(cols)}}});

    for (int call = 0; call < 2; ++call) {
      const std::int64_t rows = any_rows();
      ops::FocalLossArgs args{.logits = place(dtype, {rows, cols}),
                              .labels = place(DType::i64, {rows}),
                              .count = place(DType::f32, {}),
                              .loss = place(DType::f32, {}, has_loss),
                              .dlogits = place(dtype, {rows, cols}, has_gradient),
                              .gamma = gamma};

      // The call refuses a workspace that is too small before it asks for its kernel.
      args.workspace = {reinterpret_cast<void*>(std::uintptr_t{1} << 40U),
                        ops::workspace_bytes(runtime, args)};
      ASSERT_TRUE(is_warm([&](Runtime& on, StreamRef stream) { ops::focal_loss(on, args, stream); }));
    }
  }
}

TEST_F(LossChoiceTest, AFocalWorkspaceServesEverySmallerBatch) {
  std::size_t before = 0;
  for (std::int64_t rows = 1; rows < 200'000; rows += 1 + rows / 16) {
    const std::size_t bytes = ops::workspace_bytes(runtime, {.logits = place(DType::f32, {rows, 80}),
                                                             .labels = place(DType::i64, {rows}),
                                                             .count = place(DType::f32, {}),
                                                             .loss = place(DType::f32, {})});
    ASSERT_GE(bytes, before) << rows;
    before = bytes;
  }
}

}  // namespace
}  // namespace kiln::test
