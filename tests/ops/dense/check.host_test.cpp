#include <kiln/ops/define.hpp>
#include <kiln/ops/dense.hpp>

#include "support/check_test.hpp"

namespace kiln::test {
namespace {

class DenseCheckTest : public CheckTest {
 protected:
  testing::AssertionResult refuses(const ops::MatmulArgs& args, std::string_view message) {
    return refused("matmul", [&] { ops::matmul(runtime, args); }, message);
  }
  testing::AssertionResult refuses(const ops::LinearArgs& args, std::string_view message) {
    return refused("linear", [&] { ops::linear(runtime, args); }, message);
  }
  testing::AssertionResult refuses(const ops::LinearBackwardArgs& args, std::string_view message) {
    return refused("linear_backward", [&] { ops::linear_backward(runtime, args); }, message);
  }
};

TEST_F(DenseCheckTest, AMatmulNamesBothSidesOfAMismatch) {
  using Args = ops::MatmulArgs;
  const Args good{.a = at(0, {2, 3}), .b = at(100, {3, 4}), .c = at(200, {2, 4})};
  EXPECT_TRUE(refuses(with(good, &Args::transpose_b, true), "a is 2 by 3 and b transposed is 4 by 3"));
  EXPECT_TRUE(refuses(with(good, &Args::c, at(200, {2, 5})), "is not c, which is 2 by 5"));
  EXPECT_TRUE(
      refuses(with(good, &Args::a, at(0, {5, 2, 3})), "a's batch axes [5] do not broadcast to c's []"));
  EXPECT_TRUE(refuses(with(good, &Args::a, at(0, {6})),
                      "a has the shape [6], but must be [a_batch..., a_rows, a_cols]"));
  EXPECT_TRUE(refuses(with(good, &Args::b, at(100, DType::f16, {3, 4})), "b is f16, but a is f32"));
  EXPECT_TRUE(refuses(with(good, &Args::c, at(200, DType::f16, {2, 4})), "c is f16, but a is f32"));
  EXPECT_TRUE(
      refuses(with(good, &Args::options, {ops::Accumulation::f16}), "accumulation is f16, but a is f32"));
  EXPECT_TRUE(refuses(with(good, &Args::bias, at(300, {2})), "bias has the shape [2]"));
  EXPECT_TRUE(
      refused("matmul", [&] { ops::workspace_bytes(runtime, with(good, &Args::b, {})); }, "b is required"));
}

TEST_F(DenseCheckTest, AMatmulRefusesOverlaps) {
  using Args = ops::MatmulArgs;
  const Args good{.a = at(0, {2, 3}), .b = at(100, {3, 4}), .c = at(200, {2, 4})};
  EXPECT_TRUE(refuses(with(good, &Args::c, at(200, {2, 2, 4}, {4, 4, 1})), "the elements of c overlap"));
  EXPECT_TRUE(refuses(with(good, &Args::c, at(104, {2, 4})), "c overlaps b"));
  EXPECT_TRUE(refuses(with(good, &Args::workspace, {&memory[200], 16}), "the workspace overlaps c"));
  EXPECT_TRUE(refuses(Args{.a = at(0, {2, 2, 3}), .b = at(100, {3, 4}, {8, 1}), .c = at(104, {2, 2, 4})},
                      "c overlaps b"));
}

TEST_F(DenseCheckTest, ALayerNamesBothSidesOfAMismatch) {
  using Args = ops::LinearArgs;
  const Args good{at(0, {2, 5, 3}), at(100, {4, 3}), at(200, {4}), at(300, {2, 5, 4})};
  EXPECT_TRUE(refuses(with(good, &Args::weight, at(100, {3, 4})),
                      "weight has the shape [3, 4], but must be [outputs, 3] to go with x"));
  EXPECT_TRUE(refuses(with(good, &Args::y, at(300, {5, 2, 4})),
                      "y has the shape [5, 2, 4], but must be [2, 5, 4] to go with x"));
  EXPECT_TRUE(refuses(with(good, &Args::x, at(0, DType::bf16, {2, 5, 3})), "x is bf16, but weight is f32"));
  EXPECT_TRUE(refuses(with(good, &Args::z, at(300, {2, 5, 4})), "z overlaps y"));

  const std::vector<ops::DenseLayer> layers = {{good.weight, good.bias, good.y},
                                               {good.weight, {}, at(400, {2, 5, 4})}};
  EXPECT_TRUE(refused(
      "mlp", [&] { ops::mlp(runtime, {good.x, layers}); },
      "to go with x, which has the shape [2, 5, 4] (in layers[1], whose x is the previous y)"));
  EXPECT_TRUE(refused("mlp", [&] { ops::mlp(runtime, {good.x}); }, "no layers"));
}

TEST_F(DenseCheckTest, NoLayerMayWriteToWhatAnotherNeeds) {
  const auto part = [&](int number) { return at(20 * number, {4, 4}); };
  using Args = ops::LinearGeluLinearArgs;
  const Args good{
      .x = part(0), .weight1 = part(1), .weight2 = part(2), .z = part(3), .hidden = part(4), .y = part(5)};
  const auto refuses_pair = [&](const Args& args, std::string_view message) {
    return refused("linear_gelu_linear", [&] { ops::linear_gelu_linear(runtime, args); }, message);
  };
  EXPECT_TRUE(refuses_pair(with(good, &Args::weight2, part(4)), "hidden overlaps weight2"));
  EXPECT_TRUE(refuses_pair(with(good, &Args::y, part(1)), "y overlaps weight1"));
  EXPECT_TRUE(refuses_pair(with(good, &Args::y, part(3)), "z overlaps y"));

  const ops::LinearGeluLinearBackwardArgs tied{.dy = part(5),
                                               .x = part(0),
                                               .weight1 = part(1),
                                               .weight2 = part(1),
                                               .z = part(3),
                                               .hidden = part(4),
                                               .dweight1 = part(6),
                                               .dweight2 = part(6)};
  EXPECT_TRUE(refused(
      "linear_gelu_linear_backward", [&] { ops::linear_gelu_linear_backward(runtime, tied); },
      "dweight1 overlaps dweight2"));

  // Each layer would add to a dense copy of its own.
  ops::LinearGeluLinearBackwardArgs stepped = tied;
  stepped.accumulate = true;
  stepped.dweight1 = stepped.dweight2 = at(200, {4, 4}, {8, 2});
  EXPECT_TRUE(refused(
      "linear_gelu_linear_backward", [&] { ops::linear_gelu_linear_backward(runtime, stepped); },
      "dweight1 overlaps dweight2"));
}

TEST_F(DenseCheckTest, AnMlpSaysWhichLayersClash) {
  const auto part = [&](int number) { return at(20 * number, {4, 4}); };
  std::array<ops::DenseLayer, 3> layers = {{{.weight = part(1), .y = part(4), .dweight = part(7)},
                                            {.weight = part(2), .y = part(5), .dweight = part(8)},
                                            {.weight = part(3), .y = part(2), .dweight = part(7)}}};
  const auto refuses_backward = [&](std::string_view message) {
    return refused("mlp_backward", [&] { ops::mlp_backward(runtime, {part(9), part(0), layers}); }, message);
  };
  EXPECT_TRUE(refused(
      "mlp", [&] { ops::mlp(runtime, {part(0), layers}); },
      "y overlaps weight in memory (in layers[2] and layers[1])"));
  layers[2].y = part(6);
  EXPECT_TRUE(refuses_backward("dweight overlaps dweight in memory (in layers[0] and layers[2])"));
  layers[2].y = part(4);
  EXPECT_TRUE(refuses_backward("y overlaps y in memory (in layers[0] and layers[2])"));
  layers[2].y = part(0);
  EXPECT_TRUE(refuses_backward("y overlaps x in memory (in layers[2])"));
  layers[1].weight = at(40, {4, 3});
  EXPECT_TRUE(refuses_backward("x, which has the shape [4, 4] (in layers[1], whose x is the previous y)"));
}

TEST_F(DenseCheckTest, ABackwardPassNeedsWhatItsGradientsAreMadeOf) {
  using Args = ops::LinearBackwardArgs;
  const Args good{.dy = at(0, {5, 4}),
                  .x = at(100, {5, 3}),
                  .weight = at(200, {4, 3}),
                  .dx = at(300, {5, 3}),
                  .dweight = at(400, {4, 3})};
  EXPECT_TRUE(refuses(with(good, &Args::dy, {}), "dy is required"));
  EXPECT_TRUE(refuses(with(good, &Args::x, {}), "x is required"));
  EXPECT_TRUE(refuses(with(good, &Args::weight, {}), "weight is required"));
  EXPECT_TRUE(refuses(with(good, &Args::activation, ops::Activation::gelu_erf), "z is required"));
  EXPECT_TRUE(refuses(with(good, &Args::activation, ops::Activation::relu), "y is required"));
  EXPECT_TRUE(refuses(with(good, &Args::dx, at(300, {5, 4})), "dx has the shape [5, 4], but must be [5, 3]"));
  EXPECT_TRUE(refuses(with(good, &Args::dweight, at(200, {4, 3})), "dweight overlaps weight"));
}

TEST_F(DenseCheckTest, RefusesMoreRowsThanCublasLtTakes) {
  const std::int64_t half = std::int64_t{1} << 30U;
  const ops::LinearBackwardArgs args{.dy = at(100, {2, half, 4}, {0, 0, 1}), .dbias = at(0, {4})};
  EXPECT_TRUE(refuses(args, "dy has the shape [2, 1073741824, 4], but a matmul takes at most 2^31 - 1 rows"));
}

TEST_F(DenseCheckTest, TellsTheShapesOfOutputs) {
  const auto shape_of = [](std::string_view name, const auto& args, std::string_view output) {
    const ops::Operation& operation = *ops::find_operation(name);
    return operation.output_info(&args, detail::index_named(operation.arguments, output)).shape;
  };
  EXPECT_EQ(shape_of("matmul", ops::MatmulArgs{at(0, {2, 3}), at(100, {3, 4})}, "c"), Dims(2, 4));
  const ops::MatmulArgs batch{
      .a = at(0, {3, 2}), .b = at(100, {5, 4, 3}), .transpose_a = true, .transpose_b = true};
  EXPECT_EQ(shape_of("matmul", batch, "c"), Dims(5, 2, 4));

  const Tensor weight = at(100, {4, 3});
  EXPECT_EQ(shape_of("linear", ops::LinearArgs{at(0, {2, 5, 3}), weight}, "y"), Dims(2, 5, 4));
  const ops::LinearBackwardArgs backward{.dy = at(0, {5, 4}), .weight = weight};
  EXPECT_EQ(shape_of("linear_backward", backward, "dweight"), Dims(4, 3));
  const std::array<ops::DenseLayer, 1> layers = {{{weight}}};
  EXPECT_EQ(shape_of("mlp_backward", ops::MlpBackwardArgs{backward.dy, {}, layers}, "dx"), Dims(5, 3));
}

}  // namespace
}  // namespace kiln::test
