#include "ops/conv/conv_test.hpp"

namespace kiln::test {
namespace {

class Conv2dTest : public ConvolutionTest {
 protected:
  struct Parts {
    bool scale = false;
    bool bias = false;
    bool residual = false;
    bool mask = false;
    bool relu = false;
  };

  Parts any_parts() { return {one_in(2), one_in(2), one_in(2), one_in(3), one_in(2)}; }

  void verify(ConvLayer layer, const Parts& parts) {
    SCOPED_TRACE(layer.text());
    tensors.clear();
    layer.options.portable = GetParam();
    layer.options.relu = parts.relu;
    Values keeps(Layout(layer.y_shape()).size());
    std::ranges::generate(keeps, [&] { return parts.mask && one_in(3) ? 0 : 1 + below(255); });

    Scattered& x = noise(layer.x_shape());
    Scattered& weight = noise(layer.weight_shape(), 0.1);
    Scattered& scale = parameter({layer.filters});
    Scattered& bias = parameter({layer.filters});
    Scattered& mask = make(DType::u8, layer.y_shape(), keeps);
    Scattered& y = noise(layer.y_shape());
    Scattered& residual = one_in(2) ? y : noise(layer.y_shape());
    run(ops::conv2d,
        {x.tensor(), weight.tensor(), given_if(parts.scale, scale), given_if(parts.bias, bias),
         given_if(parts.residual, residual), given_if(parts.mask, mask), y.tensor(), layer.options});

    const auto scale_at = [&](std::size_t i) { return parts.scale ? scale.values()[i % layer.filters] : 1; };
    const Results sums = layer.forward(exactly(x.values()), exactly(weight.values()));
    ASSERT_TRUE(y.holds(tabulate(sums.size(), [&](auto i) {
      const Bounded z = sums[i] * scale_at(i) + (parts.bias ? bias.values()[i % layer.filters] : 0) +
                        (parts.residual ? residual.values()[i] : 0);
      return keeps[i] == 0
                 ? 0
                 : (parts.relu ? rectified(z) : z);  // NOLINT(readability-avoid-nested-conditional-operator)
    })));

    Scattered& dy = noise(layer.y_shape());
    Scattered& dx = noise(layer.x_shape());
    Scattered& dweight = parameter(layer.weight_shape());
    Scattered& dbias = parameter({layer.filters});
    Scattered& dresidual = noise(layer.y_shape());
    const bool accumulates = one_in(3);
    run(ops::conv2d_backward,
        {dy.tensor(), x.tensor(), weight.tensor(), given_if(parts.relu, y), given_if(parts.scale, scale),
         given_if(parts.mask, mask), dx.tensor(), dweight.tensor(), given_if(parts.bias, dbias),
         given_if(parts.residual, dresidual), accumulates, layer.options});

    const Values ys = y.read();
    Values kept = dy.values();
    Values dz(kept.size());
    std::vector<Results> bias_terms(layer.filters);
    for (std::size_t i = 0; i < kept.size(); ++i) {
      kept[i] = keeps[i] == 0 || (parts.relu && ys[i] <= 0) ? 0 : kept[i];
      dz[i] = kept[i] * scale_at(i);
      bias_terms[i % layer.filters].emplace_back(kept[i]);
    }
    dz = rounded_to(dtype, dz);
    EXPECT_TRUE(dx.holds(layer.input_gradient(exactly(dz), exactly(weight.values()))));
    EXPECT_TRUE(dweight.holds(
        added_to(dweight, accumulates, layer.weight_gradient(exactly(dz), exactly(x.values())))));
    EXPECT_TRUE(!parts.residual || dresidual.holds(exactly(kept)));
    EXPECT_TRUE(!parts.bias || dbias.holds(added_to(dbias, accumulates, tabulate(layer.filters, [&](auto i) {
                                                      return sum(bias_terms[i]);
                                                    }))));
  }
};

TEST_P(Conv2dTest, TheLayersOfResNetFollowTheFormula) {
  const std::int64_t batch = scaled(4, 2);
  verify({batch, 28, 28, 64, 64, 3, 3, {.padding = 1}}, {.bias = true, .relu = true});
  verify({batch, 14, 14, 128, 128, 3, 3, {.stride = 2, .padding = 1}}, {.scale = true});
  verify({batch * 4, 7, 7, scaled(256, 128), scaled(256, 128), 3, 3, {.padding = 1}}, {.residual = true});
  verify({batch, 28, 28, 64, 256}, {.scale = true, .bias = true, .residual = true, .relu = true});
  verify({batch, 14, 14, 256, 64}, {.bias = true, .mask = true});
  verify({batch, 14, 14, 256, 512, 1, 1, {.stride = 2}}, {});
  verify({batch, 32, 32, 3, 64, 7, 7, {.stride = 2, .padding = 3}}, {.bias = true, .relu = true});
}

TEST_P(Conv2dTest, AnyFilterStridePaddingAndChannelsFollowTheFormula) {
  for (int i = 0; i < scaled(120, 60) && !HasFailure(); ++i) {
    dtype = one_in(2) ? DType::f16 : DType::bf16;
    scatters = one_in(2);
    const auto small = [&](int bound) { return static_cast<int>(below(one_in(6) ? 3 * bound : bound)); };
    ConvLayer layer{1 + small(3),
                    1 + small(12),
                    1 + small(12),
                    any_width(4, !one_in(3)),
                    any_width(4, !one_in(3)),
                    1 + small(3),
                    1 + small(3),
                    {1 + small(2), small(2)}};
    if (one_in(3)) {
      layer.options.width_stride = 1 + small(4);
      layer.options.width_padding = small(2);
    }
    layer.height = std::max(layer.height, layer.filter_height - 2L * layer.options.padding);
    layer.width = std::max(layer.width, layer.filter_width - 2L * layer.width_padding());
    verify(layer, any_parts());
  }
}

TEST_P(Conv2dTest, StridesAndSidesPastWhatOneBoxTakesFollowTheFormula) {
  verify({3, 40, 50, 24, 16, 2, 3, {.stride = 9, .padding = 1}}, any_parts());
  verify({2, 32, 32, 3, 16, 16, 16, {.stride = 16}}, any_parts());
  verify({1, 1, 2100, 24, 8, 1, 3, {.stride = 8}}, any_parts());
  verify({1, 700, 1, 24, 8, 5, 1, {.padding = 2, .width_padding = 0}}, any_parts());
  verify({1, 3, 3, 24, 8, 1, 1, {.stride = 2, .padding = 5}}, any_parts());
  verify({1, 1, 1, 24, 8, 1, 1, {.stride = 7, .padding = 3}}, any_parts());
}

TEST_P(Conv2dTest, SumsWithoutTermsAreZero) {
  verify({0, 5, 5, 8, 8, 3, 3}, {.bias = true});
  verify({2, 5, 5, 0, 8, 3, 3}, {.bias = true, .residual = true});
  verify({2, 5, 5, 24, 0, 3, 3}, {.bias = true, .relu = true});
  verify({2, 0, 5, 24, 8, 1, 1, {.padding = 1}}, {.bias = true});
}

TEST_P(Conv2dTest, TheGradientsRepeatBitForBit) {
  const ConvLayer layer{scaled(64, 2), 14, 14, 64, 64, 3, 3, {.padding = 1, .portable = GetParam()}};
  Scattered& dx = noise(layer.x_shape());
  Scattered& dweight = make(DType::f32, layer.weight_shape(), draw(Layout(layer.weight_shape()).size()));
  Scattered& dbias = make(DType::f32, {64}, draw(64));
  const ops::Conv2dBackwardArgs args{.dy = noise(layer.y_shape()).tensor(),
                                     .x = noise(layer.x_shape()).tensor(),
                                     .weight = noise(layer.weight_shape()).tensor(),
                                     .dx = dx.tensor(),
                                     .dweight = dweight.tensor(),
                                     .dbias = dbias.tensor(),
                                     .options = layer.options};
  run(ops::conv2d_backward, args);
  const std::array first = {dx.read(), dweight.read(), dbias.read()};
  run(ops::conv2d_backward, args);
  EXPECT_EQ((std::array{dx.read(), dweight.read(), dbias.read()}), first);
}

INSTANTIATE_TEST_SUITE_P(Paths, Conv2dTest, testing::Bool(), ConvolutionTest::path_of);

}  // namespace
}  // namespace kiln::test
