#include "ops/dense/dense_test.hpp"

namespace kiln::test {
namespace {

struct MatmulCase {
  std::int64_t m = 24;
  std::int64_t n = 16;
  std::int64_t k = 40;
  DType dtype = DType::f16;
  DType out = dtype;
  std::array<bool, 2> transposes = {};
  std::int64_t batch = 1;
  std::array<bool, 2> is_shared = {};
  float beta = 0;
  bool has_bias = false;
  Activation activation = Activation::none;
  std::array<Placement, 4> placements = {};  ///< of a, b, c and the bias
  ops::ProductOptions options = {};
};

class MatmulTest : public DenseTest {
 protected:
  void verify(const MatmulCase& it) {
    SCOPED_TRACE(formatted("{} of {}x{}x{} {} to {}, transposes {} {}, beta {}, bias {}, activation {}",
                           it.batch, it.m, it.n, it.k, name_of(it.dtype), name_of(it.out), it.transposes[0],
                           it.transposes[1], it.beta, it.has_bias, static_cast<int>(it.activation)));
    const std::array<std::array<std::int64_t, 2>, 2> stored = {
        {{it.transposes[0] ? it.k : it.m, it.transposes[0] ? it.m : it.k},
         {it.transposes[1] ? it.n : it.k, it.transposes[1] ? it.k : it.n}}};
    std::deque<Factor> factors;
    std::vector<Tensor> views;
    for (const int i : {0, 1}) {
      const auto [rows, cols] = stored.at(i);
      const bool is_shared = it.is_shared.at(i);
      Matrix& matrix = factors
                           .emplace_back(drawn(it.dtype, rows * (is_shared ? 1 : it.batch), cols,
                                               it.placements.at(i), 0.5))
                           .matrix;
      views.push_back(is_shared ? matrix.tensor() : matrix.tensor({it.batch, rows, cols}));
    }
    const auto matrix_of = [&](int i, std::int64_t index) {
      const auto [rows, cols] = stored.at(i);
      const auto first = factors[i].grid.values.begin() + (it.is_shared.at(i) ? 0 : index) * rows * cols;
      const Grid grid{{first, first + rows * cols}, rows, cols};
      return it.transposes.at(i) == (i == 0) ? grid.transposed() : grid;
    };

    Matrix c(runtime, it.out, it.batch * it.m, it.n, it.placements[2]);
    const Values before =
        it.beta != 0 ? c.write(draw(it.batch * it.m * it.n)) : Values(it.batch * it.m * it.n);
    Factor bias = drawn(it.out, 1, it.n, it.placements[3]);
    ops::matmul(runtime, {.a = views[0],
                          .b = views[1],
                          .bias = it.has_bias ? bias.matrix.vector() : Tensor(),
                          .c = c.tensor({it.batch, it.m, it.n}),
                          .transpose_a = it.transposes[0],
                          .transpose_b = it.transposes[1],
                          .alpha = 0.5F,
                          .beta = it.beta,
                          .activation = it.activation,
                          .options = it.options});

    const double unit = it.options.accumulation == ops::Accumulation::f32 ? 2 * f32_rounding : 0x1p-11;
    Results z;
    for (std::int64_t index = 0; index < it.batch; ++index) {
      for (const Bounded& sum : product_of_rows(matrix_of(0, index), matrix_of(1, index), unit).values) {
        z.push_back(sum * 0.5);
      }
    }
    if (it.beta != 0) {
      z = tabulate(z.size(), [&](std::size_t i) { return z[i] + Bounded(before[i]) * it.beta; });
    }
    z = with_bias(z, it.has_bias ? values_of(bias.grid.values) : Values());
    EXPECT_TRUE(c.holds(activated(it.activation, z, it.out)));
    EXPECT_TRUE(factors[0].matrix.unchanged() && factors[1].matrix.unchanged());
  }
};

TEST_F(MatmulTest, TakesEveryTransposeAndSizesOfZeroAndOne) {
  for (int transposes = 0; transposes < 4; ++transposes) {
    for (int sizes = 0; sizes < 27; ++sizes) {
      constexpr std::array<std::int64_t, 3> extents = {0, 1, 19};
      verify({.m = extents.at(sizes % 3),
              .n = extents.at(sizes / 3 % 3),
              .k = extents.at(sizes / 9),
              .dtype = DType::f32,
              .transposes = {transposes % 2 == 1, transposes > 1},
              .beta = sizes % 2 == 0 ? 0 : 2.0F});
    }
  }
}

TEST_F(MatmulTest, MatchesFloat64OnSeededShapesTypesAndOptions) {
  for (int trial = 0; trial < scaled(150, 30); ++trial) {
    const bool aligned = one_in(2);
    const DType dtype = any_type();
    verify({any_extent(aligned),
            any_extent(aligned),
            any_extent(aligned),
            dtype,
            one_in(3) ? DType::f32 : dtype,
            {one_in(2), one_in(2)},
            one_in(2) ? 1 : below(4),
            {one_in(3), one_in(3)},
            one_in(2) ? 0 : -1.5F,
            one_in(2),
            any_activation(),
            {anywhere(aligned), anywhere(aligned), anywhere(aligned), anywhere(aligned)},
            {.fuse = !one_in(3)}});
  }
}

TEST_F(MatmulTest, TakesEachOperandAtEachOffsetAfterAnAlignedCall) {
  for (std::size_t operand = 0; operand < 4; ++operand) {
    for (const std::int64_t offset : {0, 1, 2, 4, 8}) {
      MatmulCase it{.m = 64, .n = 64, .k = 64, .transposes = {false, true}, .has_bias = true};
      it.placements.at(operand).offset = offset;
      verify(it);
    }
  }
}

TEST_F(MatmulTest, AccumulatesInLessPrecisionOnlyOnRequest) {
  verify({.m = 64, .n = 64, .k = 512, .dtype = DType::f32});
  verify({.m = 64, .n = 64, .k = 512, .dtype = DType::f32, .options = {ops::Accumulation::tf32}});
  verify({.m = 64, .n = 64, .k = 512, .beta = 1, .options = {ops::Accumulation::f16}});
}

TEST_F(MatmulTest, LongSumsKeepTheirPrecision) {
  constexpr std::int64_t k = 65536;
  Values signs(16 * k, 8);
  for (std::size_t i = 0; i < signs.size(); ++i) {
    signs[i] = i % k < k / 2 ? 8 : -8;
  }
  Matrix a = holding(DType::f16, k, signs);
  Matrix b = holding(DType::f16, k, Values(16 * k, 8));
  Matrix c(runtime, DType::f16, 16, 16);
  ops::matmul(runtime, {.a = a.tensor(), .b = b.tensor(), .c = c.tensor(), .transpose_b = true});
  EXPECT_EQ(c.read(), Values(256));

  verify({.m = 16, .n = 16, .k = scaled(k, k / 16), .dtype = DType::bf16, .transposes = {false, true}});
}

TEST_F(MatmulTest, GeluOfAProductThatOverflowsDownwardsIsZeroWithoutAnEpilogueToo) {
  Matrix a = holding(DType::f16, 16, Values(256, 100));
  Matrix b = holding(DType::f16, 16, Values(256, -100));
  for (const ops::Activation gelu : {ops::Activation::gelu_tanh, ops::Activation::gelu_erf}) {
    Matrix c(runtime, DType::f16, 16, 16);
    ops::matmul(
        runtime,
        {.a = a.tensor(), .b = b.tensor(), .c = c.tensor(), .activation = gelu, .options = {.fuse = false}});
    EXPECT_EQ(c.read(), Values(256));
  }
}

TEST_F(MatmulTest, TuningLeavesWhatIsAddedToAsItWas) {
  verify({.m = 128, .n = 72, .k = 256, .beta = 1, .options = {.tune = true}});
}

TEST_F(MatmulTest, BatchAxesBroadcastAndMayLieInAnyOrder) {
  for (int round = 0; round < 30; ++round) {
    const auto some = [&](int size) { return one_in(3) ? 1 : size; };
    const Dims a_batch = {some(2), some(3)};
    const Dims b_batch = {some(2), some(3)};
    const DType dtype = round % 2 == 0 ? DType::bf16 : DType::f32;
    Scattered a = scattered(dtype, {a_batch[0], a_batch[1], 4, 5});
    Scattered b = scattered(dtype, b_batch[0] == 1 ? Dims(b_batch[1], 5, 6) : Dims(2, b_batch[1], 5, 6));
    Scattered c = scattered(dtype, {2, 3, 4, 6});
    run(ops::matmul, {.a = a.tensor(), .b = b.tensor(), .c = c.tensor(), .beta = 1});
    EXPECT_TRUE(c.holds(tabulate(144, [&](std::int64_t i) {
      return sum(tabulate(5,
                          [&](std::int64_t k) {
                            return Bounded(a.at(i / 6 * 5 + k, {2, 3, 4, 5})) *
                                   b.at((i / 24 * 5 + k) * 6 + i % 6, {2, 3, 5, 6});
                          })) +
             c.values()[i];
    })));
  }
}

}  // namespace
}  // namespace kiln::test
