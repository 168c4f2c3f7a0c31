#include <algorithm>
#include <set>

#include <kiln/ops/softmax.hpp>

#include "ops/choice.hpp"
#include "ops/common/row_plan.hpp"

namespace kiln::test {
namespace {

using SoftmaxChoiceTest = ChoiceTest;

TEST_F(SoftmaxChoiceTest, AProblemsKernelsCoverEveryBatchSizeLengthAndAlignment) {
  for (int trial = 0; trial < 150; ++trial) {
    const bool forward = one_in(2);
    const DType dtype = pick_type("dtype");
    const bool causal = pick_flag("causal");
    const bool masked = forward && pick_flag("mask");
    const std::int64_t longest = any_width();
    const bool is_limited = one_in(2);
    warm(forward ? "softmax" : "softmax_backward",
         is_limited ? ops::FieldLists{{"max_cols", {std::to_string(longest)}}} : ops::FieldLists());

    for (int call = 0; call < 2; ++call) {
      const Dims shape(any_rows(),
                       is_limited ? longest - below(longest) / (1 + below(9)) : any_width() << below(5));
      const ops::SoftmaxArgs args{place(dtype, shape), place(dtype, shape), place(DType::u8, shape, masked),
                                  1, causal};
      ASSERT_TRUE(is_warm([&](Runtime& on, StreamRef stream) {
        forward ? ops::softmax(on, args, stream)
                : ops::softmax_backward(on, {args.x, place(dtype, shape), args.y, 1, causal}, stream);
      }));
    }
  }
}

TEST_F(SoftmaxChoiceTest, ManyShortOddRowsFitInTheSharedMemoryOfSm75) {
  ASSERT_EQ(machine.gpus.front(), 75);
  for (const std::int64_t cols : {127, 135}) {
    const auto rows = [&] { return place(DType::f16, {ops::least_staged_rows, cols}); };
    EXPECT_NO_THROW(ops::softmax(runtime, {rows(), rows()})) << cols;
    EXPECT_NO_THROW(ops::softmax_backward(runtime, {rows(), rows(), rows()})) << cols;
  }
}

TEST_F(SoftmaxChoiceTest, AMaskWithDenseKeysIsNotCopied) {
  warm("softmax", {{"dtype", {"f32"}}, {"mask", {"true"}}});
  const Dims shape(2, 3, 4, 16);
  for (const Dims& strides : {Dims(64, 0, 16, 1), Dims(16, 0, 0, 1), Dims(16, 32, 96, 1)}) {
    const ConstTensor mask(place(DType::u8, shape).data(), DType::u8, shape, strides);
    EXPECT_TRUE(is_warm([&](Runtime& on, StreamRef stream) {
      ops::softmax(on, {place(DType::f32, shape), place(DType::f32, shape), mask}, stream);
    }));
  }
}

TEST_F(SoftmaxChoiceTest, AllLengthsBatchSizesAndClustersComeToTwoDozenKernelsThatFit) {
  struct Case {
    std::string_view operation;
    ops::FieldLists fields;
    int pack_size;
    std::size_t column_bytes;
  };
  for (const Case& it :
       {Case{"softmax", {{"dtype", {"bf16"}}, {"mask", {"true"}}, {"causal", {"true"}}}, 8, 3},
        Case{"softmax_backward", {{"dtype", {"f32"}}}, 4, 8}}) {
    const ops::Operation& operation = *ops::find_operation(it.operation);
    for (const ops::Gpu gpu :
         {ops::Gpu{7, 5}, ops::Gpu{8, 0}, ops::Gpu{8, 6}, ops::Gpu{9, 0}, ops::Gpu{12, 0}}) {
      std::set<std::string> layouts;
      for (std::int64_t cols = 1; cols < 4'000'000; cols += 1 + cols / 500) {
        const ops::Batch batch{any_rows(), static_cast<ops::Alignment>(below(2)), cols,
                               static_cast<int>(1 + below(max_row_blocks))};
        ops::RowProblem rows(batch, cols, it.pack_size);
        rows.least_pack_size = it.operation == "softmax" ? 4 : 2;
        const ops::RowPlan plan = ops::plan_any_width(rows, it.column_bytes, gpu);
        layouts.insert(template_argument(plan));
        ASSERT_LE(plan.cluster, batch.largest_cluster);
        ASSERT_LE(plan.launch_config(batch.rows, cols, it.column_bytes).shared_bytes,
                  ops::shared_bytes_for(1, gpu));
      }

      const auto warmed = ops::kernels_of(operation, ops::expand_problems(operation, it.fields).at(0), gpu);
      EXPECT_LE(warmed.size(), 24);
      for (const std::string& layout : layouts) {
        EXPECT_TRUE(std::ranges::any_of(warmed, [&](const ops::KernelName& kernel) {
          return kernel.text().find(layout) != std::string::npos;
        })) << layout;
      }
    }
  }
}

}  // namespace
}  // namespace kiln::test
