#include <cmath>

#include <kiln/ops/norm.hpp>

#include "support/fixture.hpp"

namespace kiln::test {
namespace {

/// Arguments are checked before the driver is needed, and no pointer is followed.
class NormCheckTest : public RuntimeTest {
 protected:
  testing::AssertionResult refuses(const ops::LayerNormArgs& args, std::string_view message) {
    return fails([&] { ops::layer_norm(runtime, args); }, ErrorCode::invalid_argument,
                 {"layer_norm: ", message});
  }

  Tensor at(int offset, const Dims& shape) { return {&memory.at(offset), shape}; }
  Tensor at(int offset, const Dims& shape, const Dims& strides) {
    return {&memory.at(offset), shape, strides};
  }

  std::vector<float> memory = std::vector<float>(1000);
  Tensor x = at(0, {4, 8});
  Tensor y = at(100, {4, 8});
  Tensor weight = at(200, {8});
};

TEST_F(NormCheckTest, RefusesMismatchedShapes) {
  EXPECT_TRUE(refuses({.x = x, .y = at(100, {8, 4})}, "y has the shape [8, 4], but x has [4, 8]"));
  EXPECT_TRUE(refuses({.x = x, .weight = at(200, {7}), .y = y},
                      "weight has the shape [7], but must have one element per column: x has [4, 8]"));
  EXPECT_TRUE(refuses({.x = x, .weight = weight, .bias = at(300, {9}), .y = y}, "bias has the shape [9]"));
  EXPECT_TRUE(refuses({.x = x, .weight = weight, .y = y, .axes = 2}, "a row is its last 2 axes"));
  EXPECT_TRUE(refuses({.x = x, .y = y, .rstd = at(300, {5})}, "rstd has 5 elements, but x has 4 rows"));
  EXPECT_TRUE(refuses({.x = x, .y = y, .axes = 3}, "needs at least 3 axes"));
  EXPECT_TRUE(refuses({.x = at(0, {}), .y = at(100, {})}, "needs at least 1 axis"));
  EXPECT_TRUE(refuses({.x = x, .y = y, .axes = -1}, "axes is -1"));
}

TEST_F(NormCheckTest, RefusesMismatchedTypes) {
  const Tensor half(&memory[300], DType::f16, {8});
  EXPECT_TRUE(refuses({.x = x, .weight = weight, .bias = half, .y = y}, "bias is f16, but weight is f32"));
  EXPECT_TRUE(
      refuses({.x = x, .y = y, .mean = {&memory[300], DType::bf16, {4}}}, "mean is bf16, but must be f32"));
}

TEST_F(NormCheckTest, RefusesMissingNullAndMisalignedTensors) {
  EXPECT_TRUE(refuses({.y = y}, "x is required"));
  EXPECT_TRUE(refuses({.x = x}, "y is required"));
  EXPECT_TRUE(refuses({.x = x, .weight = {nullptr, DType::f32, {8}}, .y = y},
                      "weight has the shape [8], but its pointer is null"));
  EXPECT_TRUE(refuses({.x = {reinterpret_cast<char*>(memory.data()) + 2, DType::f32, {4, 8}}, .y = y},
                      "not a multiple of 4"));
}

TEST_F(NormCheckTest, RefusesStridesThatAreNotRows) {
  EXPECT_TRUE(refuses({.x = at(0, {4, 8}, {1, 4}), .y = y}, "its last 1 axis must be dense"));
  EXPECT_TRUE(
      refuses({.x = at(0, {2, 2, 8}, {40, 8, 1}), .y = at(100, {2, 2, 8})}, "rows must be evenly spaced"));
  EXPECT_TRUE(refuses({.x = x, .y = at(100, {4, 8}, {7, 1})}, "the rows of y overlap each other"));
}

TEST_F(NormCheckTest, RefusesOverlappingOutputs) {
  EXPECT_TRUE(refuses({.x = x, .y = at(1, {4, 8})}, "y overlaps x"));
  EXPECT_TRUE(refuses({.x = x, .y = at(0, {4, 8}, {9, 1})}, "y overlaps x"));
  EXPECT_TRUE(refuses({.x = x, .y = {memory.data(), DType::f16, {4, 8}}}, "y overlaps x"));
  EXPECT_TRUE(refuses({.x = at(0, {4, 8}, {16, 1}), .y = at(9, {4, 8}, {16, 1})}, "y overlaps x"));
  EXPECT_TRUE(refuses({.x = x, .y = at(50, {4, 8}, {-8, 1})}, "y overlaps x"));
  EXPECT_TRUE(refuses({.x = x, .weight = at(131, {8}), .y = y}, "y overlaps weight"));
  EXPECT_TRUE(refuses({.x = x, .y = y, .mean = at(300, {4}), .rstd = at(303, {4})}, "mean overlaps rstd"));
}

TEST_F(NormCheckTest, RefusesAnEpsilonOutOfRange) {
  EXPECT_TRUE(refuses({.x = x, .y = y, .eps = -1}, "eps is -1"));
  EXPECT_TRUE(refuses({.x = x, .y = y, .eps = NAN}, "eps is nan"));
}

TEST_F(NormCheckTest, RmsNormSpeaksInItsOwnName) {
  EXPECT_TRUE(fails([&] { ops::rms_norm(runtime, {.x = x}); }, ErrorCode::invalid_argument,
                    {"rms_norm: y is required"}));
}

TEST_F(NormCheckTest, EmptyInputIsANoOp) {
  for (const Dims& shape : {Dims(0, 8), Dims(4, 0), Dims(2, 0, 8)}) {
    const Tensor empty(nullptr, DType::f32, shape);
    EXPECT_NO_THROW(ops::layer_norm(runtime, {.x = empty, .y = empty}));
  }
  EXPECT_EQ(runtime.counters().compiles, 0);
}

}  // namespace
}  // namespace kiln::test
