#include "ops/attention/batch.hpp"
#include "ops/extremes/extremes.hpp"

namespace kiln::test {
namespace {

const Covered covered_attention{"attention", "attention_backward", "attention_decode"};

class AttentionExtremeValuesTest : public AttentionTest {
 protected:
  /// Makes the scores small integers times the square of `unit`. They are exact in any type, and have many
  /// ties.
  void fill_with_ties(AttentionBatch& batch, double unit) {
    fill(batch);
    for (HeadTensor* const tensor : {&batch.q, &batch.k}) {
      for (std::size_t i = 0; i < tensor->values.size(); ++i) {
        tensor->values[i] = i % 64 < 4 ? static_cast<double>(below(5) - 2) * unit : 0;
      }
      tensor->write();
    }
  }
};

TEST_P(AttentionExtremeValuesTest, HugeScoresKeepTheirTies) {
  for (const auto& [dtype, unit] :
       {std::pair(DType::f16, 32.0), {DType::bf16, 0x1p12}, {DType::bf16, 0x1p60}}) {
    for (const std::int64_t queries : {4, 70}) {
      AttentionBatch batch =
          batch_of({.queries = queries, .keys = 300, .dtype = dtype, .options = {.causal = true}});
      fill_with_ties(batch, unit);
      verify(batch);

      const Values o = batch.o.matrix.read();
      const Integers lengths(runtime, {300});
      run(ops::attention_decode,
          {batch.q.tensor(), batch.k.tensor(), batch.v.tensor(), lengths.tensor(), {}, batch.o.tensor()});
      Results expected = exactly(o);
      for (Bounded& it : expected) {
        it.error = 2 * rounding_error(dtype, it.value) + 1e-6;
      }
      EXPECT_TRUE(batch.o.matrix.holds(expected));
    }
  }
}

TEST_P(AttentionExtremeValuesTest, AMaskOfTheLowestValueHidesKeysUnlessItHasThemAll) {
  for (const DType dtype : {DType::f16, DType::bf16}) {
    AttentionBatch batch = batch_of(
        {.queries = 20, .keys = 200, .dtype = dtype, .mask = Dims(1, 1, 20, 200), .adds_mask = true});
    fill(batch);
    for (std::int64_t query = 0; query < 20; ++query) {
      const std::span<double> row = batch.mask.row(0, 0, query);
      std::ranges::fill(row.first(std::min<std::int64_t>(15 * query, 200)), -largest(dtype));
    }
    batch.mask.write();
    verify(batch);
  }
}

TEST_P(AttentionExtremeValuesTest, AValueThatIsNotFiniteSpoilsWhatItReachesAndNoOtherHead) {
  for (HeadTensor AttentionBatch::* const input :
       {&AttentionBatch::q, &AttentionBatch::k, &AttentionBatch::v}) {
    for (const double bad : {double{NAN}, HUGE_VAL}) {
      AttentionBatch batch = batch_of({.queries = 30, .heads = 2});
      fill(batch);
      std::ranges::fill((batch.*input).row(0, 0, 7), bad);
      (batch.*input).write();
      run(ops::attention, batch.forward());
      run(ops::attention_backward, batch.backward());

      for (HeadTensor* const output : {&batch.o, &batch.dq, &batch.dk}) {
        output->values = output->matrix.read();
        EXPECT_FALSE(all_finite(output->row(0, 0, 7)));
        EXPECT_TRUE(all_finite(output->rows(0, 1, 0, 30)));
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Paths, AttentionExtremeValuesTest, testing::Bool(), path_name);

}  // namespace
}  // namespace kiln::test
