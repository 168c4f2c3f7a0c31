#include <kiln/ops/conv.hpp>

#include "support/check_test.hpp"

namespace kiln::test {
namespace {

class ConvCheckTest : public CheckTest {
 protected:
  Tensor half(int offset, const Dims& shape) { return at(offset, DType::f16, shape); }

  testing::AssertionResult forward_refuses(const ops::Conv2dArgs& args, std::string_view message) {
    return refused("conv2d", [&] { ops::conv2d(runtime, args); }, message);
  }

  testing::AssertionResult block_refuses(const ops::BottleneckArgs& args, std::string_view message) {
    return refused("bottleneck", [&] { ops::bottleneck(runtime, args); }, message);
  }

  using Forward = ops::Conv2dArgs;
  Forward good{.x = half(0, {1, 5, 5, 2}), .weight = half(100, {4, 3, 3, 2}), .y = half(200, {1, 3, 3, 4})};
};

TEST_F(ConvCheckTest, ShapesThatDoNotFitAreRefused) {
  EXPECT_TRUE(forward_refuses(with(good, &Forward::y, half(200, {1, 5, 5, 4})), "y"));
  EXPECT_TRUE(forward_refuses(with(good, &Forward::weight, half(100, {4, 3, 3, 3})), "weight"));
  EXPECT_TRUE(forward_refuses(with(good, &Forward::weight, half(100, {4, 6, 3, 2})), "a filter of 6 by 3"));
  EXPECT_TRUE(forward_refuses(with(good, &Forward::weight, half(100, {4, 0, 3, 2})), "must have a tap"));
  EXPECT_TRUE(forward_refuses(with(good, &Forward::x, half(0, {5, 5, 2})), "x"));
  EXPECT_TRUE(forward_refuses(with(good, &Forward::bias, half(300, {3})), "bias"));
}

TEST_F(ConvCheckTest, TypesAndOptionsThatMakeNoSenseAreRefused) {
  EXPECT_TRUE(forward_refuses(with(good, &Forward::x, at(0, {1, 5, 5, 2})), "f16 or bf16"));
  EXPECT_TRUE(forward_refuses(with(good, &Forward::scale, at(300, DType::bf16, {4})), "must be f32 or f16"));
  EXPECT_TRUE(forward_refuses(with(good, &Forward::options, {.stride = 0}), "stride"));
  EXPECT_TRUE(forward_refuses(with(good, &Forward::options, {.width_stride = 0}), "width_stride"));
  EXPECT_TRUE(forward_refuses(with(good, &Forward::options, {.padding = -1}), "padding"));
  EXPECT_TRUE(forward_refuses(with(good, &Forward::y, half(0, {1, 3, 3, 4})), "overlap"));
  EXPECT_TRUE(refused(
      "conv2d_backward",
      [&] {
        ops::conv2d_backward(runtime,
                             {.dy = good.y, .x = good.x, .weight = good.weight, .options = {.relu = true}});
      },
      "y is required"));
}

TEST_F(ConvCheckTest, AnImagePastTheLimitIsRefused) {
  const std::int64_t side = (1 << 15) + 2;
  EXPECT_TRUE(forward_refuses({.x = Tensor(memory.data(), DType::f16, {1, side, side, 2}, {0, 0, 0, 1}),
                               .weight = good.weight,
                               .y = half(200, {1, 1, 1, 4}),
                               .options = {.stride = 1 << 16}},
                              "at most 2^30 pixels"));
}

TEST_F(ConvCheckTest, ABlockNeedsItsShortcutWhereShapesChange) {
  using Block = ops::BottleneckArgs;
  const Block block{.x = half(0, {1, 1, 1, 4}),
                    .weight1 = half(100, {2, 1, 1, 4}),
                    .weight2 = half(200, {2, 3, 3, 2}),
                    .weight3 = half(300, {4, 1, 1, 2}),
                    .hidden1 = half(400, {1, 1, 1, 2}),
                    .hidden2 = half(500, {1, 1, 1, 2}),
                    .y = half(600, {1, 1, 1, 4})};
  EXPECT_TRUE(block_refuses(with(block, &Block::options, {.stride = 2}), "weight4 is required"));
  EXPECT_TRUE(block_refuses(with(block, &Block::bias4, half(700, {4})), "weight4 is required"));
  EXPECT_TRUE(block_refuses(with(block, &Block::weight2, half(200, {2, 1, 1, 2})), "weight2"));
}

}  // namespace
}  // namespace kiln::test
