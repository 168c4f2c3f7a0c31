#include <algorithm>
#include <random>

#include <kiln/ops/norm.hpp>

#include "core/format.hpp"
#include "ops/norm/reference.hpp"
#include "support/kernel_test.hpp"
#include "support/matrix.hpp"

namespace kiln::test {
namespace {

/// What f32 arithmetic may add, relative to the terms of the formula: a few roundings in the sums, two in the
/// reciprocal square root, and one in each later step.
constexpr double arithmetic_error = 8 * 0x1p-24;

struct Case {
  Norm kind = Norm::layer;
  std::int64_t rows = 9;
  std::int64_t cols = 0;
  DType x = DType::f32;
  DType parameters = x;
  DType y = x;
  bool has_weight = true;
  bool has_bias = true;  ///< if the norm takes one
  Placement x_at = {};
  Placement y_at = {};
  Placement weight_at = {};
  Placement bias_at = {};
  bool in_place = false;
  double offset = 0.5;  ///< of the data, whose spread is 1
};

class NormTest : public KernelTest {
 protected:
  std::vector<double> draw(std::int64_t count, double mean) {
    std::vector<double> values(count);
    std::normal_distribution<double> normal(mean, 1);
    std::ranges::generate(values, [&] { return normal(random); });
    return values;
  }

  void run_norm(Norm kind, const ops::LayerNormArgs& args, StreamRef stream = {}) {
    if (kind == Norm::layer) {
      ops::layer_norm(runtime, args, stream);
    } else {
      ops::rms_norm(runtime, {args.x, args.weight, args.y, args.eps, args.rstd, args.axes}, stream);
    }
  }

  /// Checks y and the statistics against float64, and that nothing else was written.
  void verify(const Case& c) {
    SCOPED_TRACE(formatted(
        "{} norm {} x {}, types {} {} {}, weight {} bias {}, offsets {} {} {} {}, padding {} {}{}",
        c.kind == Norm::layer ? "layer" : "RMS", c.rows, c.cols, name_of(c.x), name_of(c.parameters),
        name_of(c.y), c.has_weight, c.has_bias, c.x_at.offset, c.y_at.offset, c.weight_at.offset,
        c.bias_at.offset, c.x_at.padding, c.y_at.padding, c.in_place ? ", in place" : ""));
    constexpr float eps = 1e-5F;
    const bool has_bias = c.has_bias && c.kind == Norm::layer;
    Matrix x(runtime, c.x, c.rows, c.cols, c.x_at);
    Matrix separate_y(runtime, c.y, c.rows, c.cols, c.y_at);
    Matrix weight(runtime, c.parameters, 1, c.cols, c.weight_at);
    Matrix bias(runtime, c.parameters, 1, c.cols, c.bias_at);
    Matrix mean(runtime, DType::f32, 1, c.rows);
    Matrix rstd(runtime, DType::f32, 1, c.rows);
    Matrix& y = c.in_place ? x : separate_y;
    const std::vector<double> xs = x.write(draw(c.rows * c.cols, c.offset));
    const std::vector<double> weights =
        weight.write(c.has_weight ? draw(c.cols, 1) : std::vector(c.cols, 1.0));
    const std::vector<double> biases = bias.write(has_bias ? draw(c.cols, 0) : std::vector(c.cols, 0.0));

    run_norm(c.kind, {x.tensor(), c.has_weight ? weight.vector() : Tensor(),
                      has_bias ? bias.vector() : Tensor(), y.tensor(), eps, mean.vector(), rstd.vector()});

    const std::vector<double> ys = y.read();
    const std::vector<double> means = mean.read();
    const std::vector<double> rstds = rstd.read();
    for (std::int64_t row = 0; row < c.rows; ++row) {
      const RowStatistics want =
          reference_statistics(c.kind, std::span(xs).subspan(row * c.cols, c.cols), eps);
      ASSERT_NEAR(rstds[row], want.rstd, arithmetic_error * want.rstd) << "row " << row;
      if (c.kind == Norm::layer) {
        ASSERT_NEAR(means[row], want.mean, arithmetic_error * (std::fabs(want.mean) + 1 / want.rstd))
            << "row " << row;
      }

      for (std::int64_t col = 0; col < c.cols; ++col) {
        const double normal = want.normalise(xs[row * c.cols + col]);
        const double expected = normal * weights[col] + biases[col];
        const double terms = (std::fabs(normal) + 1) * std::fabs(weights[col]) + std::fabs(biases[col]);
        ASSERT_NEAR(ys[row * c.cols + col], expected,
                    rounding_error(c.y, expected) + arithmetic_error * terms)
            << "row " << row << ", column " << col;
      }
    }

    EXPECT_TRUE(y.guards_intact() && mean.guards_intact() && rstd.guards_intact());
    EXPECT_TRUE(c.in_place || x.read() == xs);
    EXPECT_TRUE(weight.read() == weights && bias.read() == biases);
  }

  std::mt19937 random{3};
};

TEST_F(NormTest, MatchesFloat64AtNarrowWidths) {
  for (const std::int64_t cols : {1, 2, 3, 7, 8, 11, 15, 16, 23, 24, 31, 32, 33, 64, 100, 129, 255, 256}) {
    verify({.kind = Norm::layer, .rows = scaled(301, 131), .cols = cols, .x = DType::bf16});
    verify({.kind = Norm::rms, .rows = scaled(301, 131), .cols = cols, .x = DType::f32});
  }
}

TEST_F(NormTest, MatchesFloat64AtModelWidths) {
  for (const std::int64_t cols : {768, 1000, 4096, 4099, 5120, 16384}) {
    for (const DType type : {DType::f32, DType::f16, DType::bf16}) {
      verify({.kind = Norm::layer, .cols = cols, .x = type});
      verify({.kind = Norm::rms, .cols = cols, .x = type});
    }
  }
}

TEST_F(NormTest, MatchesFloat64AtWidthsBeyondTheRegisters) {
  for (const std::int64_t cols : {32768, 65536, 100003, scaled(1 << 20, 70000)}) {
    verify({.kind = Norm::layer, .rows = 3, .cols = cols, .x = DType::f32});
    verify({.kind = Norm::rms, .rows = 3, .cols = cols, .x = DType::bf16, .x_at = {.offset = 1}});
    verify({.kind = Norm::layer, .rows = 3, .cols = cols, .x = DType::f16, .in_place = true});
  }
}

TEST_F(NormTest, TakesEachPointerAtEveryOffset) {
  for (const DType type : {DType::f32, DType::bf16}) {
    for (const std::int64_t cols : {40, 1024, 1027}) {
      for (Placement Case::* const pointer : {&Case::x_at, &Case::y_at, &Case::weight_at, &Case::bias_at}) {
        for (std::int64_t offset = 1; offset < 8; ++offset) {
          Case c{.cols = cols, .x = type};
          (c.*pointer).offset = offset;
          verify(c);
        }
      }
    }
  }
}

TEST_F(NormTest, MatchesFloat64OnSeededShapesTypesAndPlacements) {
  const auto below = [&](int bound) { return static_cast<std::int64_t>(random() % bound); };
  const auto any_type = [&] { return static_cast<DType>(below(3)); };

  for (int trial = 0; trial < scaled(80, 40); ++trial) {
    const bool aligned = trial % 3 == 0;
    const auto anywhere = [&] {
      return aligned ? Placement{0, 8 * below(2)} : Placement{below(8), below(5)};
    };
    Case c{.kind = below(2) == 0 ? Norm::layer : Norm::rms,
           .rows = 1 + below(20),
           .cols = (1 + below(2 << below(12))) * (aligned ? 8 : 1),
           .x = any_type(),
           .parameters = any_type(),
           .y = any_type(),
           .has_weight = below(4) != 0,
           .has_bias = below(2) == 0,
           .x_at = anywhere(),
           .y_at = anywhere(),
           .weight_at = anywhere(),
           .bias_at = anywhere()};
    c.in_place = c.x == c.y && below(2) == 0;
    verify(c);
  }
}

TEST_F(NormTest, StaysAccurateWhenTheMeanDwarfsTheSpread) {
  verify({.cols = 4099, .offset = 1e4});

  std::vector<double> ramp(16);
  std::ranges::generate(ramp, [i = 0]() mutable { return 100 + 0.001 * i++; });
  Matrix x(runtime, DType::f32, 1, 16);
  x.write(ramp);
  ops::layer_norm(runtime, {.x = x.tensor(), .y = x.tensor()});
  EXPECT_NEAR(x.read().front(), -1.3415, 0.01);
}

TEST_F(NormTest, AConstantRowGivesExactlyTheBias) {
  constexpr std::int64_t cols = 4099;
  Matrix x(runtime, DType::f32, 1, cols);
  Matrix bias(runtime, DType::f32, 1, cols);
  const std::vector<double> biases = bias.write(draw(cols, 0));
  for (const double constant : {0.0, 0.1, -1234567.8}) {
    x.write(std::vector(cols, constant));
    ops::layer_norm(runtime, {.x = x.tensor(), .bias = bias.vector(), .y = x.tensor()});
    EXPECT_EQ(x.read(), biases) << constant;
  }
}

TEST_F(NormTest, ANanSpoilsItsOwnRowAlone) {
  std::vector<double> values = draw(15, 0);
  values[7] = NAN;
  for (const Norm kind : {Norm::layer, Norm::rms}) {
    Matrix x(runtime, DType::bf16, 3, 5);
    x.write(values);
    run_norm(kind, {.x = x.tensor(), .y = x.tensor()});
    const std::vector<double> y = x.read();
    for (int i = 0; i < 15; ++i) {
      EXPECT_EQ(std::isnan(y[i]), i / 5 == 1) << i;
    }
  }
}

TEST_F(NormTest, TakesSeveralAxesColumnSlicesAndBroadcastOrReversedRows) {
  const std::vector<double> values = draw(6LL * 48, 0);
  Matrix both(runtime, DType::f32, 6, 48);
  Matrix plain(runtime, DType::f32, 6, 24);
  auto* const data = static_cast<float*>(both.tensor().data());
  const auto right_half = [&](std::int64_t row) {
    const std::vector<double> all = both.read();
    return std::vector(all.begin() + row * 48 + 24, all.begin() + row * 48 + 48);
  };
  both.write(values);
  ops::layer_norm(runtime, {.x = {data, {6, 24}, {48, 1}}, .y = plain.tensor()});
  const std::vector<double> expected = plain.read();
  const std::vector first(expected.begin(), expected.begin() + 24);
  const std::vector last(expected.end() - 24, expected.end());

  const Dims shape(2, 3, 4, 6);
  const Dims strides(144, 48, 6, 1);
  ops::layer_norm(runtime, {.x = {data, shape, strides}, .y = {data + 24, shape, strides}, .axes = 2});
  EXPECT_EQ(right_half(5), last);

  const Tensor y(data + 24, {6, 24}, {48, 1});
  ops::layer_norm(runtime, {.x = {data, {6, 24}, {0, 1}}, .y = y});
  EXPECT_EQ(right_half(5), first);
  ops::layer_norm(runtime, {.x = {data + 240, {6, 24}, {-48, 1}}, .y = y});
  EXPECT_EQ(right_half(0), last);
}

TEST_F(NormTest, ReachesRowsPastTwoToThe31Elements) {
  constexpr std::int64_t rows = (1 << 23) + 16;
  for (const std::int64_t cols : {256, 257}) {
    if (runtime.devices().front().memory_bytes < 6ULL << 30U) {
      GTEST_SKIP() << "needs 6 GiB of device memory";
    }
    DeviceBuffer<BFloat16> data(runtime, rows * cols);
    BFloat16* const last_row = data.data() + (rows - 1) * cols;
    std::vector row(cols, BFloat16(3.0F));
    zero(runtime, data.data(), data.size() * sizeof(BFloat16));
    copy(runtime, last_row, row.data(), cols * sizeof(BFloat16));

    ops::rms_norm(runtime, {.x = data.view({rows, cols}), .y = data.view({rows, cols})});
    copy(runtime, row.data(), last_row, cols * sizeof(BFloat16));
    runtime.synchronize();
    EXPECT_TRUE(std::ranges::all_of(row, [](BFloat16 value) { return static_cast<float>(value) == 1.0F; }));
  }
}

TEST_F(NormTest, ReplaysFromAGraphBitForBit) {
  if (on_harness()) {
    GTEST_SKIP() << "graphs need a GPU";
  }
  const Stream stream(runtime);
  for (const Norm kind : {Norm::layer, Norm::rms}) {
    Matrix x(runtime, DType::f32, 64, 4099);
    Matrix replayed(runtime, DType::f32, 64, 4099);
    Matrix eager(runtime, DType::f32, 64, 4099);
    const Graph graph(runtime, stream,
                      [&] { run_norm(kind, {.x = x.tensor(), .y = replayed.tensor()}, stream); });

    for (int round = 0; round < 3; ++round) {
      x.write(draw(64LL * 4099, 0));
      graph.replay();
      run_norm(kind, {.x = x.tensor(), .y = eager.tensor()}, stream);
      EXPECT_TRUE(replayed.read(stream) == eager.read(stream));
    }
  }
}

}  // namespace
}  // namespace kiln::test
