#include <numbers>

#include <kiln/ops/loss.hpp>

#include "ops/common/row_plan.hpp"
#include "ops/extremes/extremes.hpp"
#include "ops/loss/reference.hpp"

namespace kiln::test {
namespace {

struct EntropyCase {
  std::int64_t rows = 5;
  std::int64_t cols = 0;
  DType dtype = DType::f32;
  float smoothing = 0.1F;
  bool in_place = false;
  Placement logits_at = {};
  Placement dlogits_at = {};
  double centre = 1;
};

class CrossEntropyTest : public OperationTest {
 protected:
  /// Checks the loss alone, the backward pass and both at once against float64, and that nothing else was
  /// written.
  void verify(const EntropyCase& c) {
    SCOPED_TRACE(formatted("{} x {} {}, smoothing {}, in place {}, offsets {} {}", c.rows, c.cols,
                           name_of(c.dtype), c.smoothing, c.in_place, c.logits_at.offset,
                           c.dlogits_at.offset));
    constexpr float scale = 0.5F;
    Values classes(c.rows);
    std::ranges::generate(classes, [&, row = 0]() mutable {
      return std::array<std::int64_t, 5>{below(c.cols), c.cols - 1, -100, 0, below(c.cols)}.at(row++ % 5);
    });
    const Values xs = rounded_to(c.dtype, draw(c.rows * c.cols, c.centre, 3));
    Matrix labels = holding(DType::i64, classes);
    Matrix dloss = holding(DType::f32, draw(c.rows));
    Matrix logsumexp(runtime, DType::f32, 1, c.rows);
    const auto want = CrossEntropyReference{classes, c.smoothing}.run(xs, dloss.read(), scale);

    for (const bool at_once : {false, true}) {
      Matrix logits = holding(c.dtype, c.cols, xs, c.logits_at);
      Matrix separate(runtime, c.dtype, c.rows, c.cols, c.dlogits_at);
      Matrix& dlogits = c.in_place ? logits : separate;
      Matrix loss(runtime, DType::f32, 1, c.rows);
      if (at_once) {
        ops::cross_entropy(
            runtime, {logits.tensor(), labels.vector(), loss.vector(), logsumexp.vector(), dlogits.tensor(),
                      dloss.vector(), scale, c.smoothing, -100, status.data()});
      } else {
        ops::cross_entropy(runtime, {logits.tensor(),
                                     labels.vector(),
                                     loss.vector(),
                                     logsumexp.vector(),
                                     {},
                                     {},
                                     1,
                                     c.smoothing,
                                     -100,
                                     status.data()});
        ops::cross_entropy_backward(
            runtime, {logits.tensor(), labels.vector(), logsumexp.vector(), dlogits.tensor(), dloss.vector(),
                      scale, c.smoothing, -100, status.data()});
      }

      EXPECT_TRUE(loss.holds(want.loss)) << at_once;
      EXPECT_TRUE(logsumexp.holds(want.logsumexp)) << at_once;
      EXPECT_TRUE(dlogits.holds(at_once ? want.dlogits_at_once : want.dlogits)) << at_once;
      EXPECT_TRUE((c.in_place || logits.unchanged()) && labels.unchanged() && dloss.unchanged());
    }
    EXPECT_EQ(status.to_vector().front(), 0);
  }

  void SetUp() override {
    OperationTest::SetUp();
    if (!IsSkipped() && !HasFailure()) {
      status = {runtime, std::vector{0}};
    }
  }

  DeviceBuffer<std::int32_t> status;
};

TEST_F(CrossEntropyTest, MatchesFloat64WithFewClasses) {
  for (const std::int64_t cols : {1, 2, 10, 23, 24, 100, 1000}) {
    verify({.rows = 41, .cols = cols, .dtype = DType::bf16});
  }
}

TEST_F(CrossEntropyTest, MatchesFloat64WithManyShortRows) {
  constexpr std::int64_t rows = ops::least_staged_rows + 5;
  verify({.rows = rows, .cols = 21, .dtype = DType::bf16, .in_place = true});
  verify({.rows = rows, .cols = 10, .smoothing = 1, .logits_at = {1, 3}, .dlogits_at = {2, 1}});
}

TEST_F(CrossEntropyTest, ManyShortRowsGetZerosInTheirPadding) {
  constexpr std::int64_t rows = ops::least_staged_rows;
  Matrix logits = holding(DType::f32, 4, Values(rows * 4, 7));
  Matrix labels = holding(DType::i64, Values(rows));
  Matrix loss(runtime, DType::f32, 1, rows);
  run(ops::cross_entropy, {.logits = logits.tensor(),
                           .labels = labels.vector(),
                           .loss = loss.vector(),
                           .dlogits = logits.tensor(),
                           .classes = 2});
  const Results row = {{-0.5, 1e-6}, {0.5, 1e-6}, 0, 0};
  EXPECT_TRUE(logits.holds(tabulate(rows * 4, [&](std::size_t i) { return row[i % 4]; })));
}

TEST_F(CrossEntropyTest, MatchesFloat64WithVocabularies) {
  for (const std::int64_t cols : {9001, 32000, 50257, 128256}) {
    verify({.cols = cols, .dtype = DType::bf16, .in_place = true});
  }
  verify({.cols = 20000, .smoothing = 0});
  verify({.rows = 2, .cols = scaled(1000003, 50257), .in_place = true});
}

TEST_F(CrossEntropyTest, MatchesFloat64WithManyLongRows) {
  verify({.rows = scaled(130, 3), .cols = 16400});
  verify({.rows = scaled(130, 3), .cols = 20001, .dtype = DType::f16});
}

TEST_F(CrossEntropyTest, TakesEachPointerAtEveryOffset) {
  for (std::int64_t offset = 1; offset < 8; ++offset) {
    verify({.cols = 100, .dtype = DType::bf16, .logits_at = {offset}});
    verify({.cols = 100, .dtype = DType::bf16, .dlogits_at = {offset}});
  }
}

TEST_F(CrossEntropyTest, MatchesFloat64OnSeededShapesTypesPlacementsAndOptions) {
  for (int trial = 0; trial < scaled(30, 8); ++trial) {
    const bool aligned = trial % 3 == 0;
    verify({1 + below(12), any_width(13, aligned), any_type(), static_cast<float>(below(3)) / 2, one_in(2),
            anywhere(aligned), anywhere(aligned)});
  }
}

TEST_F(CrossEntropyTest, TheIgnoredLabelMayLieBeyondTheClassesOrAmongThem) {
  for (const std::int64_t ignored : {10, 0}) {
    Matrix logits = holding(DType::f32, 5, draw(15));
    Matrix labels = holding(DType::i64, {1, 2, static_cast<double>(ignored)});
    Matrix loss(runtime, DType::f32, 1, 3);
    const auto want =
        CrossEntropyReference{labels.read(), 0, static_cast<double>(ignored)}.run(logits.read(), {1, 1, 1});
    ops::cross_entropy(runtime, {.logits = logits.tensor(),
                                 .labels = labels.vector(),
                                 .loss = loss.vector(),
                                 .dlogits = logits.tensor(),
                                 .ignore_label = ignored,
                                 .status = status.data()});

    EXPECT_TRUE(loss.holds(want.loss) && logits.holds(want.dlogits));
    EXPECT_EQ(loss.read()[2], 0);
    EXPECT_EQ(status.to_vector().front(), 0);
  }
}

TEST_F(CrossEntropyTest, ABadLabelSkipsItsRowAndRaisesTheStatus) {
  for (const double bad : {5.0, -1.0, 0x1p32 + 1, -0x1p62}) {
    Matrix logits = holding(DType::f32, 5, draw(10));
    Matrix labels = holding(DType::i64, {bad, 2});
    Matrix loss(runtime, DType::f32, 1, 2);
    Matrix logsumexp(runtime, DType::f32, 1, 2);
    Matrix dlogits(runtime, DType::f32, 2, 5);
    const auto want = CrossEntropyReference{{-100, 2}}.run(logits.read(), {1, 1});
    const auto raises = [&](const std::function<void()>& call) {
      status.write(std::vector{64});
      call();
      return status.to_vector().front() == (64 | ops::status_bad_label);
    };

    EXPECT_TRUE(raises([&] {
      ops::cross_entropy(runtime, {.logits = logits.tensor(),
                                   .labels = labels.vector(),
                                   .loss = loss.vector(),
                                   .logsumexp = logsumexp.vector(),
                                   .status = status.data()});
    }));
    EXPECT_TRUE(raises([&] {
      ops::cross_entropy_backward(runtime, {.logits = logits.tensor(),
                                            .labels = labels.vector(),
                                            .logsumexp = logsumexp.vector(),
                                            .dlogits = dlogits.tensor(),
                                            .status = status.data()});
    }));
    EXPECT_TRUE(loss.holds(want.loss) && dlogits.holds(want.dlogits));

    ops::cross_entropy(runtime, {.logits = logits.tensor(),
                                 .labels = labels.vector(),
                                 .loss = loss.vector(),
                                 .dlogits = logits.tensor(),
                                 .status = status.data()});
    EXPECT_TRUE(loss.holds(want.loss) && logits.holds(want.dlogits));
  }
}

TEST_F(CrossEntropyTest, WithoutAStatusABadLabelMakesItsRowNan) {
  for (const bool at_once : {false, true}) {
    Matrix logits = holding(DType::f32, 2, Values(8));
    Matrix labels = holding(DType::i64, {2, -1, -100, 1});
    Matrix loss(runtime, DType::f32, 1, 4);
    Matrix logsumexp(runtime, DType::f32, 1, 4);
    loss.write(Values(4, 7));
    ops::cross_entropy(runtime, {logits.tensor(), labels.vector(), loss.vector(), logsumexp.vector(),
                                 at_once ? logits.tensor() : Tensor()});
    if (!at_once) {
      ops::cross_entropy_backward(runtime,
                                  {logits.tensor(), labels.vector(), logsumexp.vector(), logits.tensor()});
    }

    const Results losses = {NAN, NAN, 0, rounded(std::numbers::ln2, 0, 2)};
    EXPECT_TRUE(right_or_loud(loss, losses));
    EXPECT_TRUE(right_or_loud(logits, {NAN, NAN, NAN, NAN, 0, 0, rounded(0.5, 0, 8), rounded(-0.5, 0, 8)}));
  }
}

TEST_F(CrossEntropyTest, TheBackwardPassGivesTheSoftmaxLessTheLabelAtAnyOffset) {
  for (const double offset : {300.0, 1e8, -1e8, 3e38}) {
    Matrix logits = holding(DType::f32, 4, Values(4, offset));
    Matrix labels = holding(DType::i64, {0});
    Matrix loss(runtime, DType::f32, 1, 1);
    Matrix logsumexp(runtime, DType::f32, 1, 1);
    ops::cross_entropy(runtime, {logits.tensor(), labels.vector(), loss.vector(), logsumexp.vector()});
    ops::cross_entropy_backward(runtime,
                                {logits.tensor(), labels.vector(), logsumexp.vector(), logits.tensor()});
    EXPECT_EQ(logits.read(), (Values{-0.75, 0.25, 0.25, 0.25})) << offset;
  }
}

TEST_F(CrossEntropyTest, SmoothingOverLogitsMaskedByTheLowestFloatIsFinite) {
  const double lowest = std::numeric_limits<float>::lowest();
  Matrix logits = holding(DType::f32, 4, {1, lowest, lowest, lowest});
  Matrix labels = holding(DType::i64, {0});
  Matrix loss(runtime, DType::f32, 1, 1);
  ops::cross_entropy(
      runtime,
      {.logits = logits.tensor(), .labels = labels.vector(), .loss = loss.vector(), .smoothing = 0.125F});
  EXPECT_TRUE(loss.holds({rounded(-0.125 * 0.75 * lowest)}));
}

TEST_F(CrossEntropyTest, FullSmoothingDoesNotCancelForALabelFarBelowTheRest) {
  Values xs(1000);
  xs[3] = -1e6;
  Matrix logits = holding(DType::f32, 1000, xs);
  Matrix labels = holding(DType::i64, {3});
  Matrix loss(runtime, DType::f32, 1, 1);
  ops::cross_entropy(
      runtime, {.logits = logits.tensor(), .labels = labels.vector(), .loss = loss.vector(), .smoothing = 1});
  EXPECT_TRUE(loss.holds({rounded(std::log(999) + 1000, 0, 3)}));
}

TEST_F(CrossEntropyTest, TakesHugeAndMinusInfiniteLogits) {
  Matrix logits = holding(DType::f32, 3, {1e8, 1e8, 0, 4, -HUGE_VAL, 4});
  Matrix labels = holding(DType::i64, {0, 2});
  Matrix loss(runtime, DType::f32, 1, 2);
  ops::cross_entropy(runtime, {.logits = logits.tensor(),
                               .labels = labels.vector(),
                               .loss = loss.vector(),
                               .dlogits = logits.tensor()});
  EXPECT_TRUE(loss.holds(Results(2, rounded(std::log(2)))));
  EXPECT_EQ(logits.read(), (Values{-0.5, 0.5, 0, 0.5, 0, -0.5}));
}

TEST_F(CrossEntropyTest, SmoothingDoesNotCancelOnHugeLogits) {
  for (const std::int64_t cols : {7, 1000}) {
    Matrix logits = holding(DType::f32, cols, Values(cols, 1e8));
    Matrix labels = holding(DType::i64, {3});
    Matrix loss(runtime, DType::f32, 1, 1);
    ops::cross_entropy(
        runtime,
        {.logits = logits.tensor(), .labels = labels.vector(), .loss = loss.vector(), .smoothing = 0.1F});
    EXPECT_TRUE(loss.holds({rounded(std::log(cols), 0, 2)}));
    verify({.cols = cols, .centre = 1e6});
  }
}

TEST_F(CrossEntropyTest, MatchesFiniteDifferences) {
  const CrossEntropyReference reference{{3, -100, 0}, 0.25};
  Matrix logits = holding(DType::f32, 5, draw(15));
  Matrix labels = holding(DType::i64, reference.labels);
  Matrix dloss = holding(DType::f32, draw(3));
  Matrix loss(runtime, DType::f32, 1, 3);
  const Results want = finite_differences([&](const Values& it) { return reference.run(it, Values(3)).loss; },
                                          logits.read(), dloss.read());

  ops::cross_entropy(runtime, {.logits = logits.tensor(),
                               .labels = labels.vector(),
                               .loss = loss.vector(),
                               .dlogits = logits.tensor(),
                               .dloss = dloss.vector(),
                               .smoothing = 0.25F});
  EXPECT_TRUE(logits.holds(want));
}

TEST_F(CrossEntropyTest, AMeanLeavesOutIgnoredRowsAndPaddingIsNotRead) {
  for (const std::int64_t classes : {5, 1001, 50257}) {
    const std::int64_t cols = (classes + 63) / 64 * 64;
    const Values labels = {3, -100, static_cast<double>(classes - 1), 0};
    const Values values = rounded_to(DType::bf16, draw(4 * classes));
    const auto padded = [&](const Results& dense, double filler) {
      return tabulate(4 * cols, [&](std::int64_t i) {
        return i % cols < classes ? dense[i / cols * classes + i % cols] : filler;
      });
    };
    Matrix logits = holding(DType::bf16, cols, values_of(padded(exactly(values), NAN)));
    Matrix targets = holding(DType::i64, labels);
    Matrix dlogits(runtime, DType::bf16, 4, cols);
    Matrix loss(runtime, DType::f32, 1, 4);
    Matrix logsumexp(runtime, DType::f32, 1, 4);
    Matrix mean(runtime, DType::f32, 1, 1);
    Matrix count(runtime, DType::f32, 1, 1);
    const auto want = CrossEntropyReference{labels, 0.125}.run(values, Values(4, 1), 1 / 3.0);

    ops::CrossEntropyArgs args{.logits = logits.tensor(),
                               .labels = targets.vector(),
                               .loss = loss.vector(),
                               .logsumexp = logsumexp.vector(),
                               .smoothing = 0.125F,
                               .classes = classes,
                               .mean = mean.vector(),
                               .count = count.vector()};
    run(ops::cross_entropy, args);
    run(ops::cross_entropy_backward, {.logits = args.logits,
                                      .labels = args.labels,
                                      .logsumexp = args.logsumexp,
                                      .dlogits = dlogits.tensor(),
                                      .smoothing = 0.125F,
                                      .classes = classes,
                                      .count = args.count});
    EXPECT_TRUE(count.holds({3}));
    EXPECT_TRUE(dlogits.holds(padded(want.dlogits, 0)));

    args.count = {};
    args.dlogits = logits.tensor();
    run(ops::cross_entropy, args);
    EXPECT_TRUE(mean.holds({sum(want.loss) / 3}));
    EXPECT_TRUE(logits.holds(padded(want.dlogits_at_once, 0)));
  }
}

}  // namespace
}  // namespace kiln::test
