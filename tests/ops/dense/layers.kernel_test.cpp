#include <set>

#include "cuda/cublaslt_interface.hpp"
#include "ops/dense/dense_test.hpp"
#include "stand_in/machine.hpp"

namespace kiln::test {
namespace {

struct NetCase {
  std::int64_t rows = 24;
  std::vector<std::int64_t> widths = {16, 32, 8};
  std::vector<Activation> activations = {Activation::gelu_tanh, Activation::none};
  DType dtype = DType::bf16;
  DType gradients = dtype;  ///< of the parameters
  bool has_bias = true;
  bool keeps_z = true;  ///< without it, there is no backward pass
  bool accumulates = false;
  bool aligned = true;
  bool has_workspace = false;
  ops::ProductOptions options = {};
};

class LayerTest : public DenseTest {
 protected:
  struct Layer {
    Factor weight;
    Factor bias;
    Matrix y;
    Matrix z;
    Factor dweight;
    Factor dbias;
  };

  /// Checks both passes of a net, through `linear` or `linear_gelu_linear` if it is one, and else through
  /// `mlp`.
  void verify(const NetCase& it, Runtime& on) {
    SCOPED_TRACE(formatted("{} rows of {} {}, activations {}", it.rows, testing::PrintToString(it.widths),
                           name_of(it.dtype), testing::PrintToString(it.activations)));
    Factor x = drawn(it.dtype, it.rows, it.widths[0], anywhere(it.aligned));
    std::deque<Layer> layers;
    std::vector<ops::DenseLayer> views;
    for (std::size_t i = 0; i < it.activations.size(); ++i) {
      views.push_back(view_of(it, it.activations[i],
                              layers.emplace_back(make_layer(it, it.widths[i], it.widths[i + 1]))));
    }

    forward(it, on, x.matrix.tensor(), views);
    std::vector inputs = {x.grid};
    for (std::size_t i = 0; i < layers.size(); ++i) {
      const Layer& layer = layers[i];
      const Results z = with_bias(product_of_rows(inputs.back(), layer.weight.grid).values,
                                  it.has_bias ? values_of(layer.bias.grid.values) : Values());
      ASSERT_TRUE(layer.y.holds(activated(it.activations[i], z, it.dtype))) << i;
      ASSERT_TRUE(!views[i].z.has_value() || layer.z.holds(z)) << i;
      inputs.push_back({exactly(layer.y.read()), it.rows, it.widths[i + 1]});
    }
    if (!it.keeps_z) {
      return;
    }

    Factor dy = drawn(it.dtype, it.rows, it.widths.back(), anywhere(it.aligned));
    Matrix dx(runtime, it.dtype, it.rows, it.widths[0], anywhere(it.aligned));
    backward(it, on, {dy.matrix.tensor(), x.matrix.tensor(), views, dx.tensor(), it.accumulates, it.options});
    Results gradient = dy.grid.values;
    for (std::size_t i = layers.size(); i-- > 0;) {
      gradient = verify_gradients(it, it.activations[i], layers[i], inputs[i],
                                  i + 1 < layers.size() ? stored_as(it.dtype, gradient) : gradient);
    }
    EXPECT_TRUE(dx.holds(gradient));
    EXPECT_TRUE(dy.matrix.unchanged() && x.matrix.unchanged());
  }

  void verify(const NetCase& it) { verify(it, runtime); }

 private:
  Layer make_layer(const NetCase& it, std::int64_t inputs, std::int64_t outputs) {
    return {drawn(it.dtype, outputs, inputs, anywhere(it.aligned), 1 / std::sqrt(inputs + 1)),
            drawn(it.dtype, 1, outputs, anywhere(it.aligned)),
            {runtime, it.dtype, it.rows, outputs, anywhere(it.aligned)},
            {runtime, it.dtype, it.rows, outputs, anywhere(it.aligned)},
            drawn(it.gradients, outputs, inputs, anywhere(it.aligned)),
            drawn(it.gradients, 1, outputs, anywhere(it.aligned))};
  }

  static ops::DenseLayer view_of(const NetCase& it, Activation activation, Layer& layer) {
    return {layer.weight.matrix.tensor(),
            it.has_bias ? layer.bias.matrix.vector() : Tensor(),
            layer.y.tensor(),
            is_gelu(activation) && it.keeps_z ? layer.z.tensor() : Tensor(),
            layer.dweight.matrix.tensor(),
            it.has_bias ? layer.dbias.matrix.vector() : Tensor(),
            activation};
  }

  static bool is_gelu_block(const NetCase& it) {
    return it.activations.size() == 2 && is_gelu(it.activations[0]) && it.activations[1] == Activation::none;
  }

  template <class Args>
  void call(const NetCase& it, Runtime& on, void (*operation)(Runtime&, const Args&, StreamRef),
            std::type_identity_t<Args> args) {
    const std::size_t bytes = it.has_workspace ? ops::workspace_bytes(on, args) : 0;
    DeviceBuffer<std::byte> workspace(runtime, bytes);
    args.workspace = {workspace.data(), bytes};
    run([&](StreamRef stream) { operation(on, args, stream); });
  }

  void forward(const NetCase& it, Runtime& on, const Tensor& x, const std::vector<ops::DenseLayer>& layers) {
    const ops::DenseLayer& first = layers.front();
    const ops::DenseLayer& last = layers.back();
    if (layers.size() == 1) {
      call(it, on, ops::linear,
           {.x = x,
            .weight = first.weight,
            .bias = first.bias,
            .y = first.y,
            .z = first.z,
            .activation = first.activation,
            .options = it.options});
    } else if (is_gelu_block(it)) {
      call(it, on, ops::linear_gelu_linear,
           {x, first.weight, first.bias, last.weight, last.bias, first.z, first.y, last.y, first.activation,
            it.options});
    } else {
      call(it, on, ops::mlp, {x, layers, it.options});
    }
  }

  void backward(const NetCase& it, Runtime& on, const ops::MlpBackwardArgs& args) {
    const ops::DenseLayer& first = args.layers.front();
    const ops::DenseLayer& last = args.layers.back();
    if (args.layers.size() == 1) {
      call(it, on, ops::linear_backward,
           {.dy = args.dy,
            .x = args.x,
            .weight = first.weight,
            .y = first.y,
            .z = first.z,
            .dx = args.dx,
            .dweight = first.dweight,
            .dbias = first.dbias,
            .activation = first.activation,
            .accumulate = it.accumulates,
            .options = it.options});
    } else if (is_gelu_block(it)) {
      call(it, on, ops::linear_gelu_linear_backward,
           {args.dy, args.x, first.weight, last.weight, first.z, first.y, args.dx, first.dweight, first.dbias,
            last.dweight, last.dbias, first.activation, it.accumulates, it.options});
    } else {
      call(it, on, ops::mlp_backward, args);
    }
  }

  /// Returns the gradient of the layer's input.
  static Results verify_gradients(const NetCase& it, Activation activation, const Layer& layer, const Grid& x,
                                  const Results& dy) {
    const Results dz =
        activation == Activation::none
            ? dy
            : stored_as(it.dtype, times_slope(activation, dy,
                                              (is_gelu(activation) ? layer.z : layer.y).read(), it.dtype));
    const DenseGradients want = dense_gradients({dz, it.rows, layer.weight.grid.rows}, x, layer.weight.grid);
    const auto onto = [&](const Factor& before, const Results& added) {
      return it.accumulates
                 ? tabulate(added.size(), [&](std::size_t i) { return before.grid.values[i] + added[i]; })
                 : added;
    };
    EXPECT_TRUE(layer.dweight.matrix.holds(onto(layer.dweight, want.dweight)));
    EXPECT_TRUE(
        layer.dbias.matrix.holds(it.has_bias ? onto(layer.dbias, want.dbias) : layer.dbias.grid.values));
    return want.dx;
  }
};

TEST_F(LayerTest, EachActivationIsTheSameFusedOrNot) {
  for (const DType dtype : float_types) {
    for (const Activation activation : all_activations) {
      for (const bool fuse : {true, false}) {
        verify({.widths = {16, 32}, .activations = {activation}, .dtype = dtype, .options = {.fuse = fuse}});
        verify({.activations = {activation, Activation::none}, .dtype = dtype, .options = {.fuse = fuse}});
      }
    }
  }
}

TEST_F(LayerTest, MatchFloat64OnSeededShapesTypesAndOptions) {
  for (int trial = 0; trial < scaled(100, 24); ++trial) {
    const bool aligned = one_in(2);
    const DType dtype = any_type();
    NetCase it{any_extent(false),
               {any_extent(aligned)},
               {},
               dtype,
               one_in(3) ? DType::f32 : dtype,
               !one_in(3),
               !one_in(5),
               one_in(3),
               aligned,
               one_in(3),
               {.fuse = !one_in(4)}};
    for (std::int64_t depth = 1 + below(4); depth > 0; --depth) {
      it.widths.push_back(any_extent(aligned));
      it.activations.push_back(any_activation());
    }
    verify(it);
  }
}

TEST_F(LayerTest, FewRowsTakeAnyWidths) {
  for (std::int64_t rows = 1; rows <= 8; ++rows) {
    for (const std::int64_t inputs : {1, 8, 255, 1000, scaled(4099, 1031), 4104}) {
      verify({.rows = rows,
              .widths = {inputs, 1 + below(scaled(600, 9))},
              .activations = {any_activation()},
              .dtype = rows > 2 && inputs > 1000 ? DType::f32 : scaled(any_type(), DType::bf16),
              .aligned = inputs % 8 == 0});
    }
  }
}

TEST_F(LayerTest, TensorCoresTakeEveryEdgeOfFewRows) {
  for (const std::int64_t rows : {2, 8, 9, 16}) {
    for (const std::int64_t inputs :
         {1, 7, 8, 9, 15, 16, 17, 23, 24, 25, 40, 136, 143, 1024, scaled(4099, 2071)}) {
      for (const bool is_aligned : {true, false}) {
        verify({.rows = rows,
                .widths = {inputs, 1 + below(scaled(600, 20))},
                .activations = {any_activation()},
                .dtype = rows % 8 == 0 ? DType::f16 : DType::bf16,
                .aligned = is_aligned});
      }
    }
  }
}

TEST_F(LayerTest, FewAlignedRowsOfF32GoRoundTheirRings) {
  for (const std::int64_t rows : {3, 8, 9, 16}) {
    for (const std::int64_t inputs : {4, 36, 260, 2052}) {
      verify({.rows = rows,
              .widths = {inputs, 1 + below(scaled(7000, 200))},
              .activations = {any_activation()},
              .dtype = DType::f32,
              .keeps_z = false});
    }
  }
}

// These have both widths of tiles, ragged edges, and more steps than stages.
TEST_F(LayerTest, LargeLayersApplyTheirActivationInTheProduct) {
  verify(
      {.rows = scaled(5900, 750), .widths = {72, scaled(1144, 376)}, .activations = {Activation::gelu_erf}});
  verify({.rows = scaled(2700, 500),
          .widths = {scaled(200, 456), scaled(760, 120)},
          .activations = {Activation::silu},
          .dtype = DType::f16,
          .has_bias = false,
          .keeps_z = false});
  verify({.rows = scaled(9000, 2400),
          .widths = {8, scaled(1000, 136)},
          .activations = {Activation::sigmoid},
          .keeps_z = false});
}

TEST_F(LayerTest, ManyRowsTakeOneOutput) {
  verify({.rows = scaled(13824, 1382),
          .widths = {400, 1},
          .activations = {Activation::none},
          .dtype = DType::f16});
  verify({.rows = scaled(13824, 1382),
          .widths = {8, 600},
          .activations = {Activation::relu},
          .gradients = DType::f32,
          .accumulates = true,
          .has_workspace = true});
}

TEST_F(LayerTest, EachEpilogueMayBeMissing) {
  if (!on_harness()) {
    GTEST_SKIP() << "needs a cuBLASLt that can be told to lack one";
  }
  stand_in::Machine& machine = *driver_function<stand_in::Machine* (*)()>("stand_in_machine")();
  std::set<unsigned> used;
  machine.on_matmul = [&](int /*algorithm*/, unsigned epilogue) { used.insert(epilogue); };
  const auto verify_all = [&] {
    Runtime fresh(options());
    used.clear();
    for (int flags = 0; flags < 8; ++flags) {
      verify({.activations = {flags < 4 ? Activation::gelu_tanh : Activation::relu, Activation::none},
              .has_bias = flags % 2 == 0,
              .keeps_z = flags % 4 < 2},
             fresh);
    }
  };

  verify_all();
  used.erase(cuda::lt::no_epilogue);
  const std::vector<unsigned> epilogues(used.begin(), used.end());
  EXPECT_EQ(epilogues.size(), 10);
  for (const unsigned epilogue : epilogues) {
    machine.missing_epilogues = {epilogue};
    verify_all();
    EXPECT_FALSE(used.contains(epilogue));
  }
  machine.missing_epilogues.clear();
  machine.on_matmul = {};
}

TEST_F(LayerTest, TheTwoFormsOfGeluAreToldApartOnEveryPath) {
  for (const std::int64_t rows : {1, 64}) {
    for (const bool fuse : {true, false}) {
      for (const auto& [activation, value] :
           {std::pair(Activation::gelu_erf, -0.004050), {Activation::gelu_tanh, -0.003637}}) {
        Matrix x = holding(DType::f32, 16, Values(rows * 16, -0.1875));
        Matrix weight = holding(DType::f32, 16, Values(256, 1));
        Matrix y(runtime, DType::f32, rows, 16);
        ops::linear(runtime, {.x = x.tensor(),
                              .weight = weight.tensor(),
                              .y = y.tensor(),
                              .activation = activation,
                              .options = {.fuse = fuse}});
        EXPECT_TRUE(y.holds(Results(rows * 16, {value, 1e-5}))) << rows << ' ' << fuse;
      }
    }
  }
}

TEST_F(LayerTest, GeluKeepsItsPrecisionFromTailToTail) {
  Values z = {-3e38, -1e10, -1e3, -30, 30, 1e3, 1e10, 3e38};
  for (int step = -4096; step < 4096; ++step) {
    z.push_back(step / 512.0);
  }
  Matrix x = holding(DType::f32, 1, z);
  Matrix weight = holding(DType::f32, 1, {1});
  Matrix y(runtime, DType::f32, std::ssize(z), 1);
  ops::linear(
      runtime,
      {.x = x.tensor(), .weight = weight.tensor(), .y = y.tensor(), .activation = Activation::gelu_erf});

  EXPECT_TRUE(y.holds(activated(Activation::gelu_erf, exactly(x.read()), DType::f32)));
  EXPECT_EQ(y.read().front(), 0);
}

TEST_F(LayerTest, TakesLeadingAxesAndF32AroundAWeightOf16Bits) {
  for (const std::int64_t batch : {1, 5}) {
    Factor x = drawn(DType::f32, batch * 6, 24);
    Factor weight = drawn(DType::f16, 16, 24);
    Factor bias = drawn(DType::f16, 1, 16);
    Matrix y(runtime, DType::f32, batch * 6, 16);
    ops::linear(runtime, {x.matrix.tensor({batch, 2, 3, 24}), weight.matrix.tensor(), bias.matrix.vector(),
                          y.tensor({batch, 2, 3, 16})});

    x.grid.values = exactly(rounded_to(DType::f16, values_of(x.grid.values)));
    EXPECT_TRUE(y.holds(with_bias(product_of_rows(x.grid, weight.grid).values, values_of(bias.grid.values))));
  }
}

TEST_F(LayerTest, GradientsMatchFiniteDifferences) {
  for (const Activation activation : all_activations) {
    Factor x = drawn(DType::f32, 10, 4);
    Factor weight = drawn(DType::f32, 3, 4, {}, 0.5);
    Factor bias = drawn(DType::f32, 1, 3);
    Factor dy = drawn(DType::f32, 10, 3);
    Matrix y(runtime, DType::f32, 10, 3);
    Matrix z(runtime, DType::f32, 10, 3);
    std::array gradients = {Matrix(runtime, DType::f32, 10, 4), Matrix(runtime, DType::f32, 3, 4),
                            Matrix(runtime, DType::f32, 1, 3)};
    ops::linear(runtime, {.x = x.matrix.tensor(),
                          .weight = weight.matrix.tensor(),
                          .bias = bias.matrix.vector(),
                          .y = y.tensor(),
                          .z = z.tensor(),
                          .activation = activation});
    ops::linear_backward(runtime, {.dy = dy.matrix.tensor(),
                                   .x = x.matrix.tensor(),
                                   .weight = weight.matrix.tensor(),
                                   .y = y.tensor(),
                                   .z = z.tensor(),
                                   .dx = gradients[0].tensor(),
                                   .dweight = gradients[1].tensor(),
                                   .dbias = gradients[2].vector(),
                                   .activation = activation});

    const std::array inputs = {x.matrix.read(), weight.matrix.read(), bias.matrix.read()};
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const auto layer = [&](const Values& moved) {
        std::array at = inputs;
        at.at(i) = moved;
        const Grid product = product_of_rows({exactly(at[0]), 10, 4}, {exactly(at[1]), 3, 4});
        return activated(activation, with_bias(product.values, at[2]), DType::f32);
      };
      EXPECT_TRUE(gradients.at(i).holds(finite_differences(layer, inputs.at(i), dy.matrix.read()))) << i;
    }
  }
}

TEST_F(LayerTest, RoundsATransposedF32X) {
  Factor x = drawn(DType::f32, 24, 12);
  Factor weight = drawn(DType::f16, 16, 24);
  Matrix y(runtime, DType::f32, 12, 16);
  const Tensor stored = x.matrix.tensor();
  ops::linear(runtime, {.x = {stored.data(), DType::f32, {12, 24}, {1, stored.strides()[0]}},
                        .weight = weight.matrix.tensor(),
                        .y = y.tensor()});

  const Values rounded = rounded_to(DType::f16, values_of(x.grid.values));
  Values by_rows(rounded.size());
  for (std::size_t i = 0; i < by_rows.size(); ++i) {
    by_rows[i] = rounded[i % 24 * 12 + i / 24];
  }
  EXPECT_TRUE(y.holds(product_of_rows({exactly(by_rows), 12, 24}, weight.grid).values));
}

TEST_F(LayerTest, LayersMayTakeTurnsWithMemoryInAnyLayout) {
  // Each layer sums four equal inputs, and so multiplies by 4.
  DeviceBuffer<float> ones(runtime, std::vector(16, 1.0F));
  DeviceBuffer<float> first(runtime, std::vector(48, 1.0F));
  DeviceBuffer<float> second(runtime, 48);
  const Tensor weight = ones.view({4, 4});
  const Tensor by_columns(second.data(), {12, 4}, {1, 12});
  const std::array<ops::DenseLayer, 3> layers = {
      {{weight, {}, by_columns}, {weight, {}, first.view({12, 4})}, {weight, {}, second.view({12, 4})}}};
  ops::mlp(runtime, {first.view({12, 4}), layers});
  EXPECT_EQ(second.to_vector(), std::vector(48, 64.0F));

  const Tensor shifted_over_x(first.data() + 24, {12, 2});
  ops::linear_gelu_linear(runtime, {.x = first.view({12, 4}),
                                    .weight1 = weight,
                                    .weight2 = ones.view({2, 4}),
                                    .hidden = second.view({12, 4}),
                                    .y = shifted_over_x,
                                    .activation = Activation::relu});
  std::vector expected(24, 16.0F);
  expected.resize(48, 256);
  EXPECT_EQ(first.to_vector(), expected);
}

TEST_F(LayerTest, LayersWithTransposedWeightsAddToOneGradient) {
  DeviceBuffer<float> ones(runtime, std::vector(12, 1.0F));
  DeviceBuffer<float> hidden(runtime, std::vector<float>{1, 2});
  DeviceBuffer<float> gradient(runtime, std::vector(6, 100.0F));
  DeviceBuffer<float> x(runtime, std::vector<float>{1, 2, 3});
  ops::linear_gelu_linear_backward(runtime, {.dy = ones.view({1, 3}),
                                             .x = x.view({1, 3}),
                                             .weight2 = {ones.data(), {3, 2}, {1, 3}},
                                             .hidden = hidden.view({1, 2}),
                                             .dweight1 = gradient.view({2, 3}),
                                             .dweight2 = {gradient.data(), {3, 2}, {1, 3}},
                                             .activation = Activation::none,
                                             .accumulate = true});

  // The first layer adds 3 x to each row, and the second adds that row's element of hidden.
  EXPECT_EQ(gradient.to_vector(), (std::vector<float>{104, 107, 110, 105, 108, 111}));
}

TEST_F(LayerTest, ABackwardPassIgnoresTheInputsThatItDoesNotRead) {
  Factor dy = drawn(DType::f16, 20, 8);
  const Factor x = drawn(DType::f16, 20, 16);
  Factor weight = drawn(DType::f16, 8, 16);
  Matrix dx(runtime, DType::f32, 20, 16);
  ops::linear_backward(
      runtime,
      {.dy = dy.matrix.tensor(), .weight = weight.matrix.tensor(), .y = dx.tensor(), .dx = dx.tensor()});
  EXPECT_TRUE(dx.holds(dense_gradients(dy.grid, x.grid, weight.grid).dx));
}

TEST_F(LayerTest, TheSigmoidsSlopeComesFromYThoughZIsGivenToo) {
  const DeviceBuffer<float> dy(runtime, std::vector{1.0F});
  const DeviceBuffer<float> y(runtime, std::vector{0.5F});
  const DeviceBuffer<float> z(runtime, std::vector{0.0F});
  DeviceBuffer<float> dbias(runtime, 1);
  ops::linear_backward(runtime, {.dy = dy.view({1, 1}),
                                 .y = y.view({1, 1}),
                                 .z = z.view({1, 1}),
                                 .dbias = dbias.view({1}),
                                 .activation = ops::Activation::sigmoid});
  EXPECT_EQ(dbias.to_vector().front(), 0.25F);
}

TEST_F(LayerTest, EachGradientCanBeHadAlone) {
  Factor dy = drawn(DType::f16, 20, 8);
  Factor x = drawn(DType::f16, 20, 16);
  Factor weight = drawn(DType::f16, 8, 16);
  Matrix dx(runtime, DType::f32, 20, 16);
  Matrix dweight = holding(DType::f32, 16, Values(128));
  Matrix dbias(runtime, DType::bf16, 1, 8);
  ops::linear_backward(runtime,
                       {.dy = dy.matrix.tensor(), .weight = weight.matrix.tensor(), .dx = dx.tensor()});
  ops::linear_backward(runtime, {.dy = dy.matrix.tensor({4, 5, 8}),
                                 .x = x.matrix.tensor({4, 5, 16}),
                                 .dweight = dweight.tensor(),
                                 .accumulate = true});
  ops::linear_backward(runtime, {.dy = dy.matrix.tensor(), .dbias = dbias.vector()});

  const DenseGradients want = dense_gradients(dy.grid, x.grid, weight.grid);
  EXPECT_TRUE(dx.holds(want.dx) && dweight.holds(want.dweight) && dbias.holds(want.dbias));
}

}  // namespace
}  // namespace kiln::test
