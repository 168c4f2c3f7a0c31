#include <kiln/ops/halo.hpp>

#include "ops/conv/reference.hpp"
#include "ops/extremes/extremes.hpp"

namespace kiln::test {
namespace {

const Covered covered_convolutions{"conv2d", "conv2d_backward", "bottleneck", "bottleneck_backward",
                                   "halo_exchange"};

class ConvExtremeValuesTest : public ExtremeValuesTest {
 protected:
  Scattered of(DType dtype, const Dims& shape, const Values& values) {
    return holding_anyhow(dtype, shape, values);
  }

  Scattered of_kind(Extreme kind, DType dtype, const Dims& shape) {
    return of(dtype, shape, extreme(kind, dtype, Layout(shape).size()));
  }

  /// The weights are so small that no partial sum overflows f32.
  Scattered small(DType dtype, const Dims& shape) {
    return of(dtype, shape, draw(Layout(shape).size(), 0, 0.002));
  }
};

TEST_F(ConvExtremeValuesTest, ForwardAndInputGradientAreRightWhateverTheImageHolds) {
  for (const Extreme kind : all_extremes) {
    SCOPED_TRACE(label_of(kind));
    const DType dtype = one_in(2) ? DType::f16 : DType::bf16;
    const ConvLayer layer{2, 6, 5, one_in(2) ? 3 : 24,
                          8, 3, 3, {.stride = 2, .padding = 1, .portable = one_in(2)}};
    Scattered x = of_kind(kind, dtype, layer.x_shape());
    Scattered weight = small(dtype, layer.weight_shape());
    Scattered y = scattered(dtype, layer.y_shape());
    run(ops::conv2d, {.x = x.tensor(), .weight = weight.tensor(), .y = y.tensor(), .options = layer.options});
    EXPECT_TRUE(right_or_loud(y.read(), layer.forward(exactly(x.values()), exactly(weight.values())), dtype));

    Scattered dy = of_kind(kind, dtype, layer.y_shape());
    Scattered dx = scattered(dtype, layer.x_shape());
    run(ops::conv2d_backward, {.dy = dy.tensor(),
                               .x = x.tensor(),
                               .weight = weight.tensor(),
                               .dx = dx.tensor(),
                               .options = layer.options});
    EXPECT_TRUE(right_or_loud(dx.read(), layer.input_gradient(exactly(dy.values()), exactly(weight.values())),
                              dtype));
  }
}

TEST_F(ConvExtremeValuesTest, PixelsThatNoTapReadsDoNotReachTheWeightsGradient) {
  for (const bool portable : {false, true}) {
    const ConvLayer layer{1, 6, 6, 24, 8, 3, 3, {.stride = 2, .portable = portable}};
    Values values = draw(Layout(layer.x_shape()).size());
    std::fill(values.end() - 6 * layer.channels, values.end(), NAN);
    Scattered x = of(DType::bf16, layer.x_shape(), values);
    Scattered dy = scattered(DType::bf16, layer.y_shape());
    Scattered weight = scattered(DType::bf16, layer.weight_shape());
    Scattered dweight = scattered(DType::f32, layer.weight_shape());
    run(ops::conv2d_backward, {.dy = dy.tensor(),
                               .x = x.tensor(),
                               .weight = weight.tensor(),
                               .dweight = dweight.tensor(),
                               .options = layer.options});
    EXPECT_TRUE(dweight.holds(layer.weight_gradient(exactly(dy.values()), exactly(x.values()))));
  }
}

TEST_F(ConvExtremeValuesTest, NanPassesTheReluOfABlockAndSpoilsNoOtherSample) {
  const Dims image{2, 3, 3, 8};
  Values values = draw(Layout(image).size());
  values[std::size_t{4} * 8] = NAN;
  Scattered x = of(DType::f16, image, values);
  Scattered pointwise = scattered(DType::f16, {8, 1, 1, 8});
  Scattered middle = scattered(DType::f16, {8, 3, 3, 8});
  std::array outputs = {scattered(DType::f16, image), scattered(DType::f16, image),
                        scattered(DType::f16, image), scattered(DType::f16, image)};
  auto& [hidden1, hidden2, y, dx] = outputs;
  run(ops::bottleneck, {.x = x.tensor(),
                        .weight1 = pointwise.tensor(),
                        .weight2 = middle.tensor(),
                        .weight3 = pointwise.tensor(),
                        .hidden1 = hidden1.tensor(),
                        .hidden2 = hidden2.tensor(),
                        .y = y.tensor()});
  run(ops::bottleneck_backward, {.dy = y.tensor(),
                                 .x = x.tensor(),
                                 .weight1 = pointwise.tensor(),
                                 .weight2 = middle.tensor(),
                                 .weight3 = pointwise.tensor(),
                                 .hidden1 = hidden1.tensor(),
                                 .hidden2 = hidden2.tensor(),
                                 .y = y.tensor(),
                                 .dx = dx.tensor()});
  EXPECT_EQ(rows_not_finite(y.read(), values.size() / 2), (std::vector{true, false}));
  EXPECT_EQ(rows_not_finite(dx.read(), values.size() / 2), (std::vector{true, false}));
}

TEST_F(ConvExtremeValuesTest, HalosArriveUnchanged) {
  PeerPool pool(runtime, 1 << 16, 0);
  pool.connect(std::vector<PeerPool::Handle>{pool.handle()});
  ops::Neighbours ring(runtime, pool, 1024);
  ring.choose(0, 0);
  for (const Extreme kind : all_extremes) {
    Scattered x = of_kind(kind, DType::f32, {3, 50});
    run(ops::halo_exchange, {.x = x.tensor(), .axis = 0, .neighbours = &ring});
    EXPECT_TRUE(
        right_or_loud(x.read(), tabulate(150, [&](auto i) { return x.values()[50 + i % 50]; }), DType::f32));
  }
}

}  // namespace
}  // namespace kiln::test
