// Each stage of the forward pass is held against the stored result of the stage before, so no bound grows.
#include <kiln/ops/copy.hpp>
#include <kiln/ops/halo.hpp>

#include "ops/conv/conv_test.hpp"

namespace kiln::test {
namespace {

class BottleneckTest : public ConvolutionTest {
 protected:
  struct Layer {
    ConvLayer shape;
    Scattered* weight;
    Scattered* scale;
    Scattered* bias;
    Scattered* dweight;

    [[nodiscard]] Results forward(const Values& input) const {
      const Results sums = shape.forward(exactly(input), exactly(weight->values()));
      return tabulate(sums.size(), [&](auto i) {
        return sums[i] * scale->values()[i % shape.filters] + bias->values()[i % shape.filters];
      });
    }
  };

  void make_block(const Dims& x_shape, std::int64_t hidden, std::int64_t filters,
                  ops::BottleneckOptions options) {
    tensors.clear();
    layers.clear();
    options.portable = GetParam();
    const auto add = [&](const Dims& input, std::int64_t outputs, int taps, int stride) {
      const ConvLayer shape{input[0], input[1], input[2], input[3], outputs, taps, taps, {stride, taps / 2}};
      layers.push_back({shape, &noise(shape.weight_shape(), 1 / std::sqrt(input[3] * taps * taps)),
                        &parameter({outputs}), &parameter({outputs}), &parameter(shape.weight_shape())});
      return &noise(shape.y_shape());
    };
    x = &noise(x_shape);
    hidden1 = add(x_shape, hidden, 1, options.stride_in_middle ? 1 : options.stride);
    hidden2 = add(hidden1->tensor().shape(), hidden, 3, options.stride_in_middle ? options.stride : 1);
    y = add(hidden2->tensor().shape(), filters, 1, 1);
    dy = add(x_shape, filters, 1, options.stride);
    dx = &noise(x_shape);
    has_layer4 = options.stride != 1 || filters != x_shape[3];

    const auto part = [&](std::size_t layer, Scattered* Layer::* member) {
      return given_if(layer < 3 || has_layer4, *(layers[layer].*member));
    };
    const auto weight = [&](std::size_t layer) { return part(layer, &Layer::weight); };
    const auto scale = [&](std::size_t layer) { return part(layer, &Layer::scale); };
    const auto bias = [&](std::size_t layer) { return part(layer, &Layer::bias); };
    const auto dweight = [&](std::size_t layer) { return part(layer, &Layer::dweight); };
    forward = {x->tensor(), weight(0),         scale(0),          bias(0),     weight(1), scale(1),
               bias(1),     weight(2),         scale(2),          bias(2),     weight(3), scale(3),
               bias(3),     hidden1->tensor(), hidden2->tensor(), y->tensor(), options};
    backward = {dy->tensor(),      x->tensor(),       weight(0),   scale(0),     weight(1),
                scale(1),          weight(2),         scale(2),    weight(3),    scale(3),
                hidden1->tensor(), hidden2->tensor(), y->tensor(), dx->tensor(), dweight(0),
                dweight(1),        dweight(2),        dweight(3),  false,        options};
  }

  void verify_forward() {
    const auto relu_of = [](Results z) {
      std::ranges::transform(z, z.begin(), rectified);
      return z;
    };
    EXPECT_TRUE(hidden1->holds(relu_of(layers[0].forward(x->values()))));
    EXPECT_TRUE(hidden2->holds(relu_of(layers[1].forward(hidden1->read()))));
    const Results shortcut =
        has_layer4 ? stored_as(dtype, layers[3].forward(x->values())) : exactly(x->values());
    const Results main = layers[2].forward(hidden2->read());
    EXPECT_TRUE(y->holds(relu_of(tabulate(main.size(), [&](auto i) { return main[i] + shortcut[i]; }))));
  }

  /// Takes a gradient back through the ReLU that gave `output`, and through a layer's scale.
  [[nodiscard]] Results through(const Layer& layer, const Scattered& output, const Results& gradient) const {
    const Values gate = output.read();
    return stored_as(dtype, tabulate(gate.size(), [&](auto i) {
                       return gate[i] > 0 ? gradient[i] * layer.scale->values()[i % layer.shape.filters] : 0;
                     }));
  }

  /// Checks the gradient of a layer's weight, and returns that of its input.
  [[nodiscard]] Results verify_layer(const Layer& layer, const Results& dz, const Scattered& input) const {
    EXPECT_TRUE(layer.dweight->holds(added_to(*layer.dweight, backward.accumulate,
                                              layer.shape.weight_gradient(dz, exactly(input.read())))));
    return layer.shape.input_gradient(dz, exactly(layer.weight->values()));
  }

  void verify_backward() {
    const Results dz3 = through(layers[2], *y, exactly(dy->values()));
    const Results dz2 = through(layers[1], *hidden2, verify_layer(layers[2], dz3, *hidden2));
    const Results dz1 = through(layers[0], *hidden1, verify_layer(layers[1], dz2, *hidden1));
    const Results main = stored_as(dtype, verify_layer(layers[0], dz1, *x));
    const Values ys = y->read();
    const Results shortcut =
        has_layer4 ? verify_layer(layers[3], through(layers[3], *y, exactly(dy->values())), *x)
                   : tabulate(ys.size(), [&](auto i) { return ys[i] > 0 ? dy->values()[i] : 0; });
    EXPECT_TRUE(dx->holds(tabulate(main.size(), [&](auto i) { return main[i] + shortcut[i]; })));
  }

  std::vector<Layer> layers;
  Scattered* x = nullptr;
  Scattered* hidden1 = nullptr;
  Scattered* hidden2 = nullptr;
  Scattered* y = nullptr;
  Scattered* dy = nullptr;
  Scattered* dx = nullptr;
  bool has_layer4 = false;
  ops::BottleneckArgs forward;
  ops::BottleneckBackwardArgs backward;
};

TEST_P(BottleneckTest, BothPassesFollowTheFormula) {
  const auto verify = [&](const Dims& shape, std::int64_t hidden, std::int64_t filters,
                          ops::BottleneckOptions options) {
    SCOPED_TRACE(formatted("{} hidden channels, stride {}", hidden, options.stride));
    make_block(shape, hidden, filters, options);
    backward.accumulate = one_in(2);
    run(ops::bottleneck, forward);
    verify_forward();
    run(ops::bottleneck_backward, backward);
    verify_backward();
  };

  verify({scaled(8, 1), 14, 14, 256}, 64, 256, {});
  dtype = DType::f16;
  verify({2, 9, 12, 64}, 32, 128, {.stride = 2});
  verify({2, 9, 12, 64}, 32, 128, {.stride = 2, .stride_in_middle = true});
  scatters = true;
  verify({2, 5, 4, 12}, 5, 12, {});
  verify({1, 7, 8, 16}, 8, 20, {.stride = 3, .stride_in_middle = true});
  verify({0, 4, 4, 16}, 8, 32, {});
}

// Blocks across several ranks are tested from Python, where ranks are processes.
TEST_P(BottleneckTest, ARankWithoutNeighboursIsTheWholeBlock) {
  dtype = DType::f16;
  PeerPool pool(runtime, 1 << 20, 0);
  pool.connect(std::vector<PeerPool::Handle>{pool.handle()});
  ops::Neighbours alone(runtime, pool, 1 << 16);
  for (const bool in_middle : {false, true}) {
    make_block({2, 6, 5, 16}, 8, 32, {.stride = 2, .stride_in_middle = in_middle, .neighbours = &alone});
    const Dims shape = hidden1->tensor().shape();
    const Tensor with_halos = noise({shape[0], shape[1] + 2, shape[2], shape[3]}).tensor();
    backward.hidden1 = forward.hidden1 = with_halos;
    run(ops::bottleneck, forward);
    const ConstTensor own(static_cast<Half*>(with_halos.data()) + with_halos.strides()[1], shape,
                          with_halos.strides());
    run(ops::copy, {own, hidden1->tensor()});
    verify_forward();
    run(ops::bottleneck_backward, backward);
    verify_backward();
  }
}

INSTANTIATE_TEST_SUITE_P(Paths, BottleneckTest, testing::Bool(), ConvolutionTest::path_of);

}  // namespace
}  // namespace kiln::test
