#include "ops/index/check.hpp"

#include "ops/index/describe.hpp"
#include "support/check_test.hpp"
#include "support/choice_test.hpp"

namespace kiln::test {
namespace {

using IndexCheckTest = CheckTest;
using IndexChoiceTest = ChoiceTest;

TEST_F(IndexCheckTest, NamesWhatIsWrong) {
  using Args = ops::IndexMultiplyArgs;
  const Args good{at(0, {3, 8}), at(100, {4, 8}), at(200, DType::i64, {4}), at(300, {4, 8})};
  const auto refuses = [&](const Args& args, std::string_view message) {
    return refused("index_multiply", [&] { ops::index_multiply(runtime, args); }, message);
  };

  EXPECT_TRUE(
      refuses(with(good, &Args::a, at(0, {24})), "a has the shape [24], but must be [sources, features]"));
  EXPECT_TRUE(refuses(with(good, &Args::a, at(0, {3, 7})), "a has 7 features, but b has 8"));
  EXPECT_TRUE(refuses(with(good, &Args::b, at(100, DType::f16, {4, 8})), "b is f16, but a is f32"));
  EXPECT_TRUE(refuses(with(good, &Args::index, at(200, DType::i32, {4})), "index is i32, but must be i64"));
  EXPECT_TRUE(
      refuses(with(good, &Args::index, at(200, DType::i64, {3})), "index has 3 elements, but b has 4 rows"));
  EXPECT_TRUE(refuses(with(good, &Args::y, {}), "y is required"));
  EXPECT_TRUE(refuses(with(good, &Args::y, at(101, {4, 8})), "y overlaps b"));
  EXPECT_TRUE(refuses(with(good, &Args::y, at(0, {4, 8})), "y overlaps a"));
  EXPECT_TRUE(refused(
      "index_multiply_backward",
      [&] { ops::index_multiply_backward(runtime, {good.y, good.a, good.b, good.index, at(400, {4, 8})}); },
      "da has the shape [4, 8], but a has [3, 8]"));
}

TEST_F(IndexChoiceTest, ItsKernelsCoverEveryShapeAndAlignment) {
  for (int trial = 0; trial < 100; ++trial) {
    const DType dtype = pick_type("dtype");
    warm("index_multiply_backward");
    const Dims shape(any_rows(), any_width());
    const Tensor a = place(dtype, {7, shape[1]});
    const ops::IndexVariant variant =
        ops::check_index_multiply(ops::IndexMultiplyBackwardArgs{place(dtype, shape), a, place(dtype, shape),
                                                                 place(DType::i64, {shape[0]}),
                                                                 place(dtype, a.shape())})
            .variant;
    ASSERT_TRUE(is_warm(variant.recipe()) && is_warm(variant.rounding().recipe()));
    ASSERT_TRUE(is_recorded_whole(variant.options));
  }
}

TEST_F(IndexChoiceTest, OddWidthsAreTakenAsARunByAKernelThatIsWarm) {
  const DType dtype = pick_type("dtype");
  warm("index_multiply");
  const Tensor b = place(dtype, {100, 65});
  const ops::CheckedIndex checked = ops::check_index_multiply(
      ops::IndexMultiplyArgs{place(dtype, {7, 65}), b, place(DType::i64, {100}), b});
  EXPECT_EQ(checked.run_rows, 100 - 100 % ops::pack_size_for({dtype}));
  EXPECT_TRUE(is_warm(checked.variant.as_run().recipe()) && is_warm(checked.variant.recipe()));

  for (const std::int64_t far : {1 << 30, -(1 << 30)}) {
    const Tensor a(place(dtype, {3, 65}).data(), dtype, {3, 65}, {far, 1});
    EXPECT_EQ(ops::check_index_multiply(ops::IndexMultiplyArgs{a, b, place(DType::i64, {100}), b}).run_rows,
              0);
  }
}

}  // namespace
}  // namespace kiln::test
