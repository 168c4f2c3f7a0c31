#include <kiln/ops/index.hpp>

#include "ops/extremes/extremes.hpp"
#include "ops/index/reference.hpp"

namespace kiln::test {
namespace {

class IndexTest : public OperationTest {
 protected:
  Values any_index(std::int64_t rows, std::int64_t sources) {
    Values index(rows);
    std::ranges::generate(index, [&] { return static_cast<double>(below(sources)); });
    return index;
  }

  /// All three passes.
  void verify(DType dtype, const Values& indices, std::int64_t sources, std::int64_t cols, bool aligned,
              std::int32_t bits = 0) {
    const std::int64_t rows = std::ssize(indices);
    SCOPED_TRACE(formatted("{} of {} rows of {} {}", rows, sources, cols, name_of(dtype)));
    const auto place = [&] { return aligned && cols % 8 != 0 ? Placement() : anywhere(aligned); };
    const auto blank = [&](std::int64_t count) { return Matrix(runtime, dtype, count, cols, place()); };
    const auto drawn = [&](std::int64_t count) { return holding(dtype, cols, draw(count * cols), place()); };
    const IndexReference reference{indices, static_cast<std::size_t>(sources),
                                   static_cast<std::size_t>(cols)};
    Matrix index(runtime, DType::i64, 1, rows);
    index.write(indices);
    Matrix a = drawn(sources);
    Matrix b = drawn(rows);
    Matrix y = blank(rows);
    run(ops::index_multiply, {a.tensor(), b.tensor(), index.vector(), y.tensor(), status.data()});
    EXPECT_TRUE(y.holds(reference.gathered(a.read(), b.read())));
    EXPECT_EQ(status.take(), bits);

    Matrix dy = drawn(rows);
    Matrix da = blank(sources);
    Matrix db = blank(rows);
    run(ops::index_multiply_backward,
        {dy.tensor(), a.tensor(), b.tensor(), index.vector(), da.tensor(), db.tensor(), status.data()});
    EXPECT_TRUE(da.holds(reference.scattered(dy.read(), b.read())));
    EXPECT_TRUE(db.holds(reference.gathered(a.read(), dy.read())));
    EXPECT_EQ(status.take(), bits);

    Matrix dda = drawn(sources);
    Matrix ddb = drawn(rows);
    run(ops::index_multiply_double_backward,
        {dda.tensor(), ddb.tensor(), dy.tensor(), a.tensor(), b.tensor(), index.vector(), y.tensor(),
         da.tensor(), db.tensor(), status.data()});
    EXPECT_TRUE(y.holds(reference.ddy(a.read(), b.read(), dda.read(), ddb.read())));
    EXPECT_TRUE(da.holds(reference.scattered(dy.read(), ddb.read())));
    EXPECT_TRUE(db.holds(reference.gathered(dda.read(), dy.read())));
    EXPECT_EQ(status.take(), bits);
    EXPECT_TRUE(a.unchanged() && b.unchanged() && dy.unchanged() && dda.unchanged() && ddb.unchanged());
  }

  StatusWord status{runtime};
};

TEST_F(IndexTest, MatchesFloat64OnSeededShapesTypesAndPlacements) {
  for (int trial = 0; trial < scaled(60, 16); ++trial) {
    const bool aligned = one_in(2);
    const std::int64_t sources = any_width(6, false);
    verify(scaled(any_type(), one_in(2) ? DType::f32 : DType::f16),
           any_index(any_width(scaled(10, 7), false), sources), sources, any_width(scaled(9, 7), aligned),
           aligned);
  }
}

TEST_F(IndexTest, DenseRowsOfAnyWidthAreTakenAsOneRun) {
  for (const DType dtype : {DType::f32, DType::f16}) {
    for (const std::int64_t cols : {3, 5, 9, 12, 65, 301}) {
      Values indices = any_index(99 + below(8), 7);
      indices[10] = indices[15] = indices.back() = 7;
      Matrix index = holding(DType::i64, indices);
      Matrix a = holding(dtype, cols, draw(7 * cols), anywhere(false));
      Matrix b = holding(dtype, cols, draw(std::ssize(indices) * cols));
      const Results y =
          IndexReference{indices, 7, static_cast<std::size_t>(cols)}.gathered(a.read(), b.read());
      run(ops::index_multiply, {a.tensor(), b.tensor(), index.vector(), b.tensor(), status.data()});
      EXPECT_TRUE(b.holds(y)) << cols;
      EXPECT_EQ(status.take(), ops::status_bad_index);
      verify(dtype, indices, 7, cols, true, ops::status_bad_index);
    }
  }
}

TEST_F(IndexTest, ManyRowsOf16BitsAreSortedInWindows) {
  // The larger a has rows whose indices share their low bits.
  for (const auto& [rows, sources, cols] : {std::array<std::int64_t, 3>{scaled(70'001, 9001), 5, 64},
                                            {scaled(220'001, 33'001), 4200, 20},
                                            {scaled(8001, 1501), 700, 516}}) {
    Values indices = any_index(rows, sources);
    indices[10] = static_cast<double>(sources);
    indices.back() = -1;
    verify(cols == 64 ? DType::f16 : DType::bf16, indices, sources, cols, true, ops::status_bad_index);
  }
}

TEST_F(IndexTest, ThoseWorkInPlaceAndABadIndexMakesItsRowNan) {
  constexpr std::int64_t cols = 64;
  IndexReference reference{any_index(scaled(70'001, 9001), 9), 9, cols};
  reference.index[1] = 9;
  Matrix index = holding(DType::i64, reference.index);
  Matrix a = holding(DType::bf16, cols, draw(9 * cols));
  Matrix b = holding(DType::bf16, cols, draw(std::ssize(reference.index) * cols));
  Matrix da(runtime, DType::bf16, 9, cols);
  const Values before = b.read();
  run(ops::index_multiply_backward,
      {b.tensor(), a.tensor(), b.tensor(), index.vector(), da.tensor(), b.tensor()});
  EXPECT_TRUE(da.holds(reference.scattered(before, before)));

  Results db = reference.gathered(a.read(), before);
  std::fill_n(db.begin() + cols, cols, Bounded(NAN));
  EXPECT_TRUE(right_or_loud(b.read(), db, DType::bf16));
  EXPECT_EQ(std::ranges::count_if(b.read(), [](double it) { return std::isnan(it); }), cols);
}

TEST_F(IndexTest, WithNoRowsTheGradientOfAIsZero) {
  verify(DType::f16, {}, 5, 8, true);
}

TEST_F(IndexTest, ManyRepeatsAreSummedInF32) {
  Matrix ones = holding(DType::f16, 8, Values(8 * 5000UL, 1));
  Matrix a = holding(DType::f16, Values(8, 1));
  Matrix index = holding(DType::i64, Values(5000));
  Matrix da(runtime, DType::f16, 1, 8);
  run(ops::index_multiply_backward, {ones.tensor(), a.tensor(), ones.tensor(), index.vector(), da.tensor()});
  EXPECT_EQ(da.read(), Values(8, 5000));  // a sum in f16 would stop at 2048
}

TEST_F(IndexTest, ABadIndexPicksZerosAndRaisesTheStatus) {
  for (const double bad : {-1.0, 3.0, 0x1p32, 0x1p62}) {
    verify(DType::f32, {2, bad, 0, 2}, 3, 8, true, ops::status_bad_index);
  }
  verify(DType::f16, {0}, 0, 3, false, ops::status_bad_index);
}

TEST_F(IndexTest, WithoutStatusABadIndexMakesItsRowNan) {
  // These widths take whole packs, packs that straddle two rows, and single elements.
  for (const std::int64_t cols : {8, 5, 3}) {
    const IndexReference reference{{2, 3, 0, 1, -1, 2, 1, 0, 0x1p32}, 3, static_cast<std::size_t>(cols)};
    const auto loud = [&](const Matrix& got, Results expected) {
      const Values values = got.read();
      for (std::size_t i = 0; i < values.size(); ++i) {
        EXPECT_EQ(std::isnan(values[i]), !reference.is_valid(i)) << cols << " columns, element " << i;
        expected[i] = reference.is_valid(i) ? expected[i] : Bounded(NAN);
      }
      return right_or_loud(values, expected, DType::f32);
    };
    Matrix index = holding(DType::i64, reference.index);
    Matrix a = holding(DType::f32, cols, draw(3 * cols));
    Matrix b = holding(DType::f32, cols, draw(9 * cols));
    Matrix y = holding(DType::f32, cols, Values(9 * cols));
    Matrix da = holding(DType::f32, cols, Values(3 * cols));
    Matrix db = holding(DType::f32, cols, Values(9 * cols));
    const Results products = reference.gathered(a.read(), b.read());

    run(ops::index_multiply, {a.tensor(), b.tensor(), index.vector(), y.tensor()});
    EXPECT_TRUE(loud(y, products));

    run(ops::index_multiply_backward,
        {b.tensor(), a.tensor(), b.tensor(), index.vector(), da.tensor(), db.tensor()});
    EXPECT_TRUE(loud(db, products));
    EXPECT_TRUE(da.holds(reference.scattered(b.read(), b.read())));

    run(ops::index_multiply_backward, {b.tensor(), a.tensor(), b.tensor(), index.vector(), da.tensor()});
    EXPECT_TRUE(std::isnan(da.read().front()));

    y.write(Values(9 * cols));
    run(ops::index_multiply_double_backward, {.ddb = b.tensor(),
                                              .dy = b.tensor(),
                                              .a = a.tensor(),
                                              .b = b.tensor(),
                                              .index = index.vector(),
                                              .ddy = y.tensor()});
    EXPECT_TRUE(loud(y, products));
  }
}

TEST_F(IndexTest, WorksInPlaceAndWithArgumentsLeftOut) {
  const IndexReference reference{{1, 0, 1}, 2, 4};
  Matrix index = holding(DType::i64, reference.index);
  Matrix a = holding(DType::f32, 4, draw(8));
  Matrix b = holding(DType::f32, 4, draw(12));
  Matrix dy = holding(DType::f32, 4, draw(12));
  Matrix ddy(runtime, DType::f32, 3, 4);
  run(ops::index_multiply_double_backward, {.ddb = dy.tensor(),
                                            .dy = dy.tensor(),
                                            .a = a.tensor(),
                                            .b = b.tensor(),
                                            .index = index.vector(),
                                            .ddy = ddy.tensor()});
  const Results picked_dy = reference.gathered(a.read(), dy.read());
  EXPECT_TRUE(ddy.holds(picked_dy));

  run(ops::index_multiply_backward,
      {.dy = dy.tensor(), .a = a.tensor(), .b = b.tensor(), .index = index.vector(), .db = dy.tensor()});
  EXPECT_TRUE(dy.holds(picked_dy));

  const Results y = reference.gathered(a.read(), b.read());
  run(ops::index_multiply, {a.tensor(), b.tensor(), index.vector(), b.tensor()});
  EXPECT_TRUE(b.holds(y));
}

}  // namespace
}  // namespace kiln::test
