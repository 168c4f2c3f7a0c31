#include "ops/transducer/batch.hpp"
#include "ops/transducer/reference.hpp"

namespace kiln::test {
namespace {

struct TransducerCase {
  std::int64_t cols = 8;
  DType dtype = DType::f32;
  bool aligned = true;
  bool has_softmax = true;
  bool in_place = false;
  std::optional<double> last_label = {};  ///< of the last sample
  std::int32_t status = 0;                ///< with one, that sample is skipped
  bool is_dense = false;
};

class TransducerLossTest : public TransducerTest {
 protected:
  /// The loss alone, in two passes, and in one. Labels are often the blank, and dloss often negative.
  void verify(DeviceBatch& batch, const TransducerCase& it) {
    SCOPED_TRACE(formatted(
        "{} frames, {} labels, packed {}, {} {}", testing::PrintToString(batch.shape.frames),
        testing::PrintToString(batch.shape.labels), batch.shape.is_packed, it.cols, name_of(it.dtype)));
    const auto blank = static_cast<std::int32_t>(below(it.cols));
    const std::int64_t most_labels = batch.shape.most_labels;
    Values label_values(batch.samples() * most_labels, -7);
    for (std::int64_t i = 0; i < std::ssize(label_values); ++i) {
      if (static_cast<double>(i % most_labels) < batch.shape.labels[i / most_labels]) {
        label_values[i] = static_cast<double>(one_in(8) ? blank : below(it.cols));
      }
    }
    if (it.last_label) {
      label_values.back() = *it.last_label;
    }

    Matrix labels(runtime, DType::i32, batch.samples(), most_labels, {0, below(3)});
    labels.write(label_values);
    const auto place = [&] { return it.is_dense ? Placement() : anywhere(it.aligned); };
    Matrix logits =
        holding(it.dtype, it.cols, draw(batch.rows() * it.cols, it.has_softmax ? 0 : -3, 2), place());
    Matrix dloss = holding(DType::f32, draw(batch.samples()));

    Results want_loss(batch.samples());
    Results want_dlogits(batch.rows() * it.cols);
    for (std::int64_t sample = 0; sample < batch.samples() - (it.status != 0 ? 1 : 0); ++sample) {
      const auto first = label_values.begin() + sample * most_labels;
      const TransducerReference reference{
          batch.frames_of(sample),
          Values(first, first + static_cast<std::int64_t>(batch.shape.labels[sample])),
          static_cast<std::size_t>(blank), it.has_softmax};
      const auto places = batch.places(sample, it.cols);
      const auto want = reference.run(taken_from(logits.read(), places), dloss.read()[sample] / 2);
      want_loss[sample] = want.loss;
      put_at(want_dlogits, places, want.dlogits);
    }

    const auto forward = [&](const Tensor& lattice, const Tensor& dlogits) {
      Matrix loss(runtime, DType::f32, 1, batch.samples());
      run(ops::transducer_loss, {.logits = batch.cells(logits),
                                 .labels = labels.tensor(),
                                 .batch = batch.view(),
                                 .loss = loss.vector(),
                                 .lattice = lattice,
                                 .dlogits = dlogits,
                                 .dloss = dlogits.has_value() ? dloss.vector() : Tensor(),
                                 .blank = blank,
                                 .scale = dlogits.has_value() ? 0.5F : 1,
                                 .log_softmax = it.has_softmax,
                                 .status = status.data()});
      EXPECT_TRUE(loss.holds(want_loss));
      EXPECT_EQ(status.take(), it.status);
    };
    Matrix lattice(runtime, DType::f32, batch.rows(), ops::transducer_cell_floats);
    Matrix dlogits(runtime, it.dtype, batch.rows(), it.cols, place());
    forward({}, {});
    forward(batch.cells(lattice), {});
    run(ops::transducer_loss_backward, {.logits = batch.cells(logits),
                                        .labels = labels.tensor(),
                                        .batch = batch.view(),
                                        .lattice = batch.cells(lattice),
                                        .dlogits = batch.cells(dlogits),
                                        .dloss = dloss.vector(),
                                        .blank = blank,
                                        .scale = 0.5F,
                                        .log_softmax = it.has_softmax});
    EXPECT_TRUE(dlogits.holds(want_dlogits));
    EXPECT_TRUE(lattice.guards_intact() && logits.unchanged());

    dlogits.write(draw(batch.rows() * it.cols));
    Matrix& result = it.in_place ? logits : dlogits;
    forward({}, batch.cells(result));
    EXPECT_TRUE(result.holds(want_dlogits));
  }
};

TEST_F(TransducerLossTest, MatchesFloat64OnSeededShapesTypesAndOptions) {
  for (int trial = 0; trial < scaled(50, 12); ++trial) {
    const bool aligned = one_in(2);
    DeviceBatch batch(runtime, any_batch(scaled(5, 4), 4));
    verify(batch, {any_width(aligned ? 5 : 8, aligned), any_type(), aligned, !one_in(4), one_in(2)});
  }
}

TEST_F(TransducerLossTest, TakesOneFrameNoLabelsAndLongRows) {
  for (const std::int64_t cols : {1, 8, scaled(33001, 5001)}) {
    DeviceBatch batch(runtime, {{1, 1, 3}, {0, 2, 0}});
    verify(batch, {.cols = cols});
  }
  DeviceBatch silent(runtime, {{4}, {0}, true});
  verify(silent, {});
}

TEST_F(TransducerLossTest, TakesAnAlphabetOfLettersOverSeveralBlocks) {
  for (const bool is_dense : {true, false}) {
    DeviceBatch batch(runtime, {{9, 17, 4}, {6, 7, 2}, is_dense});
    verify(batch,
           {.cols = 29, .dtype = DType::f16, .aligned = false, .in_place = true, .is_dense = is_dense});
    verify(batch, {.cols = 63, .aligned = false, .has_softmax = is_dense, .is_dense = is_dense});
  }
}

TEST_F(TransducerLossTest, KeepsItsDigitsOnLongPathsAndOverSeveralStripsOfLabels) {
  DeviceBatch batch(runtime, {{scaled(40.0, 5.0), scaled(2000.0, 300.0)}, {600, 3}, true});
  verify(batch, {});
}

TEST_F(TransducerLossTest, SkipsASampleWithBadSizesOrLabels) {
  for (const bool is_packed : {false, true}) {
    for (const auto& [spoil, bits] : faults(is_packed)) {
      DeviceBatch batch(runtime, {{3, 2}, {1, 2}, is_packed});
      spoil(batch);
      verify(batch, {.status = bits});
      verify(batch, {.cols = 5, .status = bits});
    }
    for (const double label : {-1.0, 8.0}) {
      DeviceBatch batch(runtime, {{3, 2}, {1, 2}, is_packed});
      verify(batch, {.last_label = label, .status = ops::status_bad_label});
      verify(batch, {.cols = 5, .last_label = label, .status = ops::status_bad_label});
    }
  }
}

TEST_F(TransducerLossTest, WithoutAStatusThatSampleIsNanInOnePassAndInTwo) {
  const auto nans_of = [&](DeviceBatch& batch, std::int64_t cols, double last_label, bool has_softmax) {
    Matrix logits = holding(DType::f32, cols, draw(batch.rows() * cols, -3));
    Matrix labels = holding(DType::i32, 2, {1, 1, 1, last_label});
    Matrix loss(runtime, DType::f32, 2, 1);
    Matrix lattice = holding(DType::f32, 8, Values(batch.rows() * 8));
    Matrix at_once = holding(DType::f32, cols, Values(batch.rows() * cols));

    ops::TransducerLossArgs forward = loss_args(batch, logits, labels, loss, lattice, has_softmax);
    forward.dlogits = batch.cells(at_once);
    run(ops::transducer_loss, forward);
    run(ops::transducer_loss_backward, backward_args(forward, batch.cells(logits)));

    EXPECT_EQ(nan_rows(loss), ".N");
    EXPECT_EQ(nan_rows(logits), nan_rows(at_once));
    return nan_rows(at_once);
  };

  for (const bool is_packed : {false, true}) {
    for (const auto& [spoil, bits] : faults(is_packed)) {
      DeviceBatch batch(runtime, {{3, 2}, {1, 2}, is_packed});
      spoil(batch);
      for (const std::int64_t cols : {5, 8}) {
        EXPECT_EQ(nans_of(batch, cols, 1, true), is_packed ? "......NNNNNNNN" : ".........NNNNNNNNN");
      }
    }
    DeviceBatch batch(runtime, {{3, 2}, {1, 2}, is_packed});
    EXPECT_EQ(nans_of(batch, 8, 8, true), is_packed ? "......NNNNNN.." : ".........NNNNNN...");
    EXPECT_EQ(nans_of(batch, 5, -1, false), is_packed ? "......NNNNNN.." : ".........NNNNNN...");
  }
}

TEST_F(TransducerLossTest, EqualLogitsOfAnySizeHaveTheSameGradient) {
  for (const double logit : {0.0, 1e8, -3e38}) {
    DeviceBatch batch(runtime, {{1}, {0}});
    Matrix logits = holding(DType::f32, 4, Values(4, logit));
    Matrix loss(runtime, DType::f32, 1, 1);
    run(ops::transducer_loss, {.logits = batch.cells(logits),
                               .labels = {nullptr, DType::i32, {1, 0}},
                               .batch = batch.view(),
                               .loss = loss.vector(),
                               .dlogits = batch.cells(logits),
                               .blank = 0});
    EXPECT_TRUE(loss.holds({{std::log(4.0), 1e-6}})) << logit;
    EXPECT_TRUE(logits.holds({{-0.75, 1e-6}, {0.25, 1e-6}, {0.25, 1e-6}, {0.25, 1e-6}})) << logit;
  }
}

TEST_F(TransducerLossTest, SkipsEverySampleUnlessTheOffsetsAscend) {
  for (const Values& offsets : {Values{4, 8, 0, 16, 20}, {4, 8, 1000, 16, 20}, {4, 0, 4, 8, 12}}) {
    DeviceBatch batch(runtime, {Values(5, 2), Values(5, 1), true});
    batch.offsets.write(offsets);
    Matrix logits = holding(DType::f32, 8, draw(batch.rows() * 8));
    Matrix labels = holding(DType::i32, 1, Values(5, 1));
    Matrix loss(runtime, DType::f32, 1, 5);
    run(ops::transducer_loss, {.logits = logits.tensor(),
                               .labels = labels.tensor(),
                               .batch = batch.view(),
                               .loss = loss.vector(),
                               .dlogits = logits.tensor(),
                               .blank = 0,
                               .status = status.data()});
    EXPECT_TRUE(loss.holds(Results(5)));
    EXPECT_TRUE(logits.holds(Results(batch.rows() * 8)));
    EXPECT_EQ(status.take(), ops::status_bad_offset);
  }
}

TEST_F(TransducerLossTest, ItsGradientMatchesFiniteDifferences) {
  const TransducerReference reference{3, {2, 0}, 0};
  DeviceBatch batch(runtime, {{3}, {2}});
  Matrix logits = holding(DType::f32, 4, draw(36));
  Matrix labels = holding(DType::i32, reference.labels);
  Matrix loss(runtime, DType::f32, 1, 1);
  Matrix dlogits(runtime, DType::f32, 9, 4);
  run(ops::transducer_loss, {.logits = batch.cells(logits),
                             .labels = labels.tensor(),
                             .batch = batch.view(),
                             .loss = loss.vector(),
                             .dlogits = batch.cells(dlogits),
                             .blank = 0});
  EXPECT_TRUE(dlogits.holds(finite_differences(
      [&](const Values& x) { return Results{reference.run(x).loss}; }, logits.read(), {1})));
}

}  // namespace
}  // namespace kiln::test
