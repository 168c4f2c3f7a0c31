#include <cmath>

#include <kiln/ops/softmax.hpp>

#include "support/check_test.hpp"

namespace kiln::test {
namespace {

class SoftmaxCheckTest : public CheckTest {
 protected:
  testing::AssertionResult refuses(const ops::SoftmaxArgs& args, std::string_view message) {
    return refused("softmax", [&] { ops::softmax(runtime, args); }, message);
  }

  testing::AssertionResult refuses_backward(const ops::SoftmaxBackwardArgs& args, std::string_view message) {
    return refused("softmax_backward", [&] { ops::softmax_backward(runtime, args); }, message);
  }

  Tensor x = at(0, {2, 3, 8});
  Tensor y = at(100, {2, 3, 8});
};

TEST_F(SoftmaxCheckTest, RefusesTensorsThatDoNotMatch) {
  EXPECT_TRUE(refuses({.x = x}, "y is required"));
  EXPECT_TRUE(refuses({.x = {nullptr, DType::f32, {2, 3, 8}}, .y = y},
                      "x has the shape [2, 3, 8], but its pointer is null"));
  EXPECT_TRUE(
      refuses({.x = x, .y = at(100, {6, 8})}, "y has the shape [6, 8], but must be [2, 3, 8] to go with x"));
  EXPECT_TRUE(refuses({.x = x, .y = at(100, DType::f16, {2, 3, 8})}, "y is f16, but x is f32"));
  EXPECT_TRUE(refuses({.x = at(0, DType::i32, {2, 3, 8}), .y = y}, "x is i32, but must be f32, f16 or bf16"));
  EXPECT_TRUE(refuses({.x = x, .y = at(1, {2, 3, 8})}, "y overlaps x"));
  EXPECT_TRUE(refuses({.x = x, .y = y, .scale = INFINITY}, "scale is inf"));
  EXPECT_TRUE(
      refuses({.x = x, .y = y, .scale = -2e38F}, "scale is -2e+38, but must be at most 1e38 in magnitude"));
  EXPECT_TRUE(
      refuses({.x = at(0, {8}), .y = at(100, {8}), .causal = true}, "causal needs [..., queries, keys]"));
}

TEST_F(SoftmaxCheckTest, RefusesAMaskThatDoesNotFit) {
  EXPECT_TRUE(
      refuses({.x = x, .y = y, .mask = at(200, DType::f16, {3, 8})}, "mask is f16, but must be u8 or f32"));
  EXPECT_TRUE(refuses({.x = x, .y = y, .mask = at(200, {3, 8}), .scale = 1e19F},
                      "at most 1e18 in magnitude with an additive mask"));
  EXPECT_TRUE(refuses({.x = x, .y = y, .dropout = {.chance = 0.5F}}, "dropped is required"));
  EXPECT_TRUE(refuses({.x = x, .y = y, .mask = at(200, DType::u8, {2, 8})},
                      "mask has the shape [2, 8], which must broadcast"));
  EXPECT_TRUE(refuses({.x = x, .y = y, .mask = at(200, DType::u8, {3, 1})},
                      "mask has the shape [3, 1], but must be [mask_rows..., 8]"));
  EXPECT_TRUE(refuses({at(0, {1, 1, 2, 3, 8}), at(100, {1, 1, 2, 3, 8}), at(200, DType::u8, {3, 8})},
                      "with at most 4 axes"));
  EXPECT_TRUE(refuses({.x = x, .y = y, .mask = at(110, DType::u8, {3, 8})}, "y overlaps mask"));
}

TEST_F(SoftmaxCheckTest, RefusesABackwardPassThatDoesNotMatch) {
  EXPECT_TRUE(refuses_backward({.y = y, .dx = x}, "dy is required"));
  EXPECT_TRUE(
      refuses_backward({.dy = at(200, DType::bf16, {2, 3, 8}), .y = y, .dx = x}, "dy is bf16, but y is f32"));
  EXPECT_TRUE(refuses_backward({.dy = x, .y = y, .dx = at(8, {2, 3, 8})}, "dx overlaps dy"));
}

TEST_F(SoftmaxCheckTest, EmptyInputIsANoOp) {
  for (const Dims& shape : {Dims(0, 8), Dims(4, 0)}) {
    const Tensor empty(nullptr, DType::f32, shape);
    ops::softmax(runtime, {.x = empty, .y = empty, .mask = {nullptr, DType::u8, shape}, .causal = true});
    ops::softmax_backward(runtime, {.dy = empty, .y = empty, .dx = empty});
  }
  EXPECT_EQ(runtime.counters().compiles, 0);
}

}  // namespace
}  // namespace kiln::test
