#include "ops/norm/choose.hpp"

#include <algorithm>
#include <random>

#include "deploy/warm_list.hpp"
#include "ops/norm/check.hpp"
#include "ops/norm/describe.hpp"
#include "runtime/access.hpp"
#include "support/fixture.hpp"

namespace kiln::test {
namespace {

using NormChoiceTest = RuntimeTest;

TEST_F(NormChoiceTest, AProblemsKernelsCoverEveryBatchSizeStrideAndAlignment) {
  std::mt19937 random(2);
  const auto any_type = [&] { return static_cast<DType>(random() % 3); };
  const auto flag_text = [](bool flag) { return std::string(flag ? "true" : "false"); };

  for (int trial = 0; trial < 300; ++trial) {
    const Norm kind = random() % 2 == 0 ? Norm::layer : Norm::rms;
    const std::int64_t cols = static_cast<std::int64_t>(1 + random() % 300) << (random() % 10);
    const std::array types = {any_type(), any_type(), any_type()};
    const bool has_weight = random() % 2 == 0;
    const bool has_bias = kind == Norm::layer && random() % 2 == 0;
    const cuda::Capability gpu = cuda::Capability::decode(std::array{75, 86, 90, 120}[random() % 4]);

    const ops::Operation operation =
        kind == Norm::layer ? ops::describe_layer_norm() : ops::describe_rms_norm();
    ops::FieldLists fields = {{"dtype", {std::string(name_of(types[0]))}},
                              {"weight_dtype", {std::string(name_of(types[1]))}},
                              {"out_dtype", {std::string(name_of(types[2]))}},
                              {"cols", {std::to_string(cols)}},
                              {"weight", {flag_text(has_weight)}}};
    if (kind == Norm::layer) {
      fields["bias"] = {flag_text(has_bias)};
    }
    const auto warmed = operation.kernels(ops::Problem::expand(operation.fields, fields).at(0), gpu);
    ASSERT_LE(warmed.size(), 2);

    for (int call = 0; call < 20; ++call) {
      // Half of the calls are aligned throughout. The addresses are far apart, and never followed.
      const auto skew = [&] { return static_cast<std::int64_t>(call % 2 == 0 ? 0 : random() % 8); };
      const auto place = [&](std::uintptr_t region, DType type) {
        return reinterpret_cast<void*>((region << 40U) + skew() * size_of(type));
      };
      const auto rows = static_cast<std::int64_t>(1 + random() % 100000);
      const Tensor x(place(1, types[0]), types[0], {rows, cols}, {cols + skew(), 1});
      const Tensor weight = has_weight ? Tensor(place(2, types[1]), types[1], {cols}) : Tensor();
      const Tensor bias = has_bias ? Tensor(place(3, types[1]), types[1], {cols}) : Tensor();
      const Tensor y(place(4, types[2]), types[2], {rows, cols}, {cols + skew(), 1});

      const ops::CheckedNorm checked = kind == Norm::layer ? ops::check_layer_norm({x, weight, bias, y})
                                                           : ops::check_rms_norm({x, weight, y});
      const std::string chosen = ops::choose_norm(checked.options, cols, checked.alignment).recipe().kernel;
      ASSERT_EQ(std::ranges::count(warmed, chosen, &ops::Recipe::kernel), 1) << chosen;
    }
  }
}

TEST_F(NormChoiceTest, EveryWidthGetsATeamThatTheKernelSupports) {
  for (const int pack_size : {4, 8}) {
    for (std::int64_t cols = 1; cols < 1LL << 33; cols += 1 + cols / 200) {
      const ops::RowPlan plan = ops::plan_fixed_width({cols, pack_size, ops::Alignment::elements}, 1);
      const bool is_part_of_a_warp = 32 % plan.threads == 0;
      const bool is_whole_block = plan.threads % 32 == 0 && plan.rows_per_block() == 1;
      ASSERT_TRUE(is_part_of_a_warp || is_whole_block) << cols;
      ASSERT_EQ(plan.threads * plan.rows_per_block() % 32, 0) << cols;
      ASSERT_LE(plan.threads * plan.rows_per_block(), 1024) << cols;
    }
  }
}

TEST_F(NormChoiceTest, WideRowsDoNotSpill) {
  deploy::WarmList list(*detail::Access::state(runtime), {.arch = "9.0"});
  const ops::FieldLists widths = {{"dtype", {"f32", "bf16"}}, {"cols", {"4096", "16384", "24576", "100000"}}};
  list.add_operation(runtime, ops::describe_layer_norm(), widths);

  for (const WarmResult& result : list.run().results) {
    ASSERT_EQ(result.kernels.size(), 1) << result.error;
    EXPECT_EQ(result.kernels.front().stack_bytes, 0) << result.name;
  }
}

}  // namespace
}  // namespace kiln::test
