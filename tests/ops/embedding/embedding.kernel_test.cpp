#include <kiln/ops/embedding.hpp>

#include "support/operation_test.hpp"

namespace kiln::test {
namespace {

class EmbeddingTest : public OperationTest {
 protected:
  /// Half of the ids are among the first three, as in a text.
  Values any_ids(std::int64_t count, std::int64_t entries) {
    Values ids(count);
    std::ranges::generate(ids,
                          [&] { return below(one_in(2) ? std::min<std::int64_t>(entries, 3) : entries); });
    return ids;
  }

  void verify(std::int64_t tokens, std::int64_t entries, std::int64_t cols, DType dtype, DType gradient) {
    SCOPED_TRACE(formatted("{} tokens, {} entries, {} columns", tokens, entries, cols));
    Scattered ids = holding_anyhow(one_in(2) ? DType::i32 : DType::i64, {tokens}, any_ids(tokens, entries));
    Scattered table = scattered(dtype, {entries, cols});
    Scattered y = scattered(dtype, {tokens, cols});
    const bool adds = one_in(2);
    const auto in_table = [&](std::size_t i) {
      return static_cast<std::size_t>(ids.values()[i / cols]) * cols + i % cols;
    };
    run(ops::embedding, {ids.tensor(), table.tensor(), y.tensor(), adds ? y.tensor() : Tensor()});
    EXPECT_TRUE(y.holds(tabulate(tokens * cols, [&](auto i) {
      return adds ? Bounded(table.values()[in_table(i)]) + y.values()[i] : table.values()[in_table(i)];
    })));

    Scattered dy = scattered(dtype, {tokens, cols});
    Scattered dtable = scattered(gradient, {entries, cols});
    const std::int64_t padding = one_in(2) ? -1 : entries - 1;
    run(ops::embedding_backward, {dy.tensor(), ids.tensor(), dtable.tensor(), adds, padding});
    std::vector<Results> terms(entries * cols);
    for (std::size_t i = 0; i < dy.values().size(); ++i) {
      terms[in_table(i)].emplace_back(
          ids.values()[i / cols] == static_cast<double>(padding) ? 0 : dy.values()[i]);
    }
    EXPECT_TRUE(dtable.holds(
        tabulate(terms.size(), [&](auto i) { return sum(terms[i]) + (adds ? dtable.values()[i] : 0); })));
  }
};

TEST_F(EmbeddingTest, BothPassesFollowTheFormulaAcrossChunksAndStepsOfTheSort) {
  for (const std::int64_t tokens : {0, 1, 31, 32, 33, 200, 1024, 1025, 3000, scaled(70'001, 4097)}) {
    verify(tokens, 1 + below(300), 1 + below(20), DType::bf16, DType::f32);
    verify(tokens, 1 + below(4), 8, DType::f32, DType::f32);
  }
  verify(70, 9, 768, DType::f16, DType::f16);
}

TEST_F(EmbeddingTest, TheGradientRepeatsBitForBit) {
  const std::int64_t tokens = scaled(100'000, 2'000);
  Scattered ids = holding_anyhow(DType::i64, {tokens}, any_ids(tokens, 50));
  Scattered dy = scattered(DType::f32, {tokens, 16});
  Scattered dtable = scattered(DType::f32, {50, 16});
  run(ops::embedding_backward, {dy.tensor(), ids.tensor(), dtable.tensor()});
  const Values first = dtable.read();
  run(ops::embedding_backward, {dy.tensor(), ids.tensor(), dtable.tensor()});
  EXPECT_EQ(dtable.read(), first);
}

TEST_F(EmbeddingTest, ABadIdGivesNanOrIsSkippedAndReported) {
  const auto is_nan = [](double it) { return std::isnan(it); };
  for (const double bad : {-1.0, 2.0, 0x1p32}) {
    Scattered ids = holding_anyhow(DType::i64, {2}, {1, bad});
    Scattered table = holding_anyhow(DType::f32, {2, 1}, {3, 4});
    Scattered out = scattered(DType::f32, {2, 1});
    StatusWord status(runtime);
    run(ops::embedding, {ids.tensor(), table.tensor(), out.tensor()});
    EXPECT_EQ(std::ranges::count_if(out.read(), is_nan), 1);
    run(ops::embedding,
        {.ids = ids.tensor(), .table = table.tensor(), .y = out.tensor(), .status = status.data()});
    EXPECT_TRUE(out.holds({4, 0}));
    EXPECT_EQ(status.take(), ops::status_bad_index);

    run(ops::embedding_backward, {table.tensor(), ids.tensor(), out.tensor(), true});
    EXPECT_TRUE(std::ranges::all_of(out.read(), is_nan));
    run(ops::embedding_backward,
        {.dy = table.tensor(), .ids = ids.tensor(), .dtable = out.tensor(), .status = status.data()});
    EXPECT_TRUE(out.holds({0, 3}));
    EXPECT_EQ(status.take(), ops::status_bad_index);
  }
}

}  // namespace
}  // namespace kiln::test
