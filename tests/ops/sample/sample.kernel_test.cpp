#include <kiln/ops/sample.hpp>

#include "support/operation_test.hpp"

namespace kiln::test {
namespace {

/// Returns each token's probability after the temperature, top-k and top-p, in that order.
Values chances_of(const Values& logits, const ops::SampleArgs& args) {
  Values sorted = logits;
  std::ranges::sort(sorted, std::greater());
  const double limit =
      sorted[args.top_k > 0 ? std::min(args.top_k, std::ssize(logits)) - 1 : std::ssize(logits) - 1];
  const auto weight = [&](double logit) {
    return logit >= limit ? std::exp((logit - sorted[0]) / args.temperature) : 0;
  };
  const double total = std::transform_reduce(sorted.begin(), sorted.end(), 0.0, std::plus(), weight);

  double least = sorted[0];
  double kept = 0;
  for (std::size_t i = 0; i < sorted.size() && (kept < args.top_p * total || sorted[i] == least); ++i) {
    least = sorted[i];
    kept += weight(least);
  }
  Values chances(logits.size());
  std::ranges::transform(logits, chances.begin(),
                         [&](double it) { return it >= least ? weight(it) / kept : 0; });
  return chances;
}

class SampleTest : public OperationTest {
 protected:
  /// Draws from one row of logits in each of so many `rows`.
  Values drawn(Matrix& logits, std::int64_t rows, ops::SampleArgs args) {
    const Tensor row = logits.vector();
    Scattered tokens = holding_anyhow(one_in(2) ? DType::i32 : DType::i64, {rows}, Values(rows, 7));
    args.logits = {row.data(), row.dtype(), {rows, row.size()}, {0, 1}};
    args.tokens = tokens.tensor();
    run(ops::sample, args);
    return tokens.read();
  }
};

TEST_F(SampleTest, GreedyTakesTheFirstOfTheLargestAtAnyWidth) {
  for (const std::int64_t cols : {1, 5, 200, 3001, 50257}) {
    Values values = draw(cols);
    const std::int64_t first = below(cols);
    values[first] = values[first + below(cols - first)] = 9;
    Matrix logits = holding(DType::bf16, cols, values, anywhere(false));
    EXPECT_EQ(drawn(logits, 2, {.temperature = 0}), Values(2, static_cast<double>(first)));
  }
}

TEST_F(SampleTest, TokensComeWithTheirProbabilities) {
  constexpr std::int64_t rows = 2000;
  Matrix logits = holding(DType::f32, {1.5, -HUGE_VAL, 0.5, 2, 0.5, -1, 0, -0.25, -3});
  for (const ops::SampleArgs& args :
       std::vector<ops::SampleArgs>{{},
                                    {.temperature = 0.4F},
                                    {.top_k = 2},
                                    {.top_k = 3},
                                    {.temperature = 3, .top_k = 8},
                                    {.top_k = 99, .top_p = 0.7F},
                                    {.top_p = 0},
                                    {.temperature = 2, .top_k = 5, .top_p = 0.55F}}) {
    const Values tokens = drawn(logits, rows, args);
    const Values chances = chances_of(logits.read(), args);
    for (std::size_t token = 0; token < chances.size(); ++token) {
      const double mean = rows * chances[token];
      EXPECT_NEAR(static_cast<double>(std::ranges::count(tokens, token)), mean,
                  4 * std::sqrt(mean * (1 - chances[token])))
          << "token " << token << " at " << args.temperature << ' ' << args.top_k << ' ' << args.top_p;
    }
  }
}

// Top-k and top-p must give the very token that a plain draw gives once the others are ruled out.
TEST_F(SampleTest, TopKAndTopPRuleOutExactlyTheOthersInLongRows) {
  for (const auto& [dtype, cols] :
       {std::pair(DType::bf16, 50257), {DType::f32, 3001}, {DType::f32, scaled(128256, 9000)}}) {
    for (const auto& [top_k, top_p] : {std::pair(50, 1.0F), {0, 0.3F}, {1000, 0.5F}}) {
      const ops::SampleArgs args{.top_k = top_k, .top_p = top_p, .seed = 11};
      Matrix logits = holding(dtype, draw(cols, -1, 1.5));
      Values kept = logits.read();
      std::ranges::transform(kept, chances_of(kept, args), kept.begin(),
                             [](double logit, double chance) { return chance > 0 ? logit : -HUGE_VAL; });
      Matrix masked = holding(dtype, kept);
      const std::int64_t rows = scaled(top_k == 50 ? 300 : 5, 2);
      EXPECT_EQ(drawn(logits, rows, args), drawn(masked, rows, {.seed = 11}));
    }
  }
}

TEST_F(SampleTest, TheSeedTheOffsetAndTheStateDecide) {
  Matrix logits = holding(DType::f32, Values(9));
  const DeviceBuffer<std::int64_t> state(runtime, {1, 2});
  EXPECT_NE(drawn(logits, 20, {.seed = 1}), drawn(logits, 20, {.seed = 2}));
  EXPECT_NE(drawn(logits, 20, {.offset = 1}), drawn(logits, 20, {.offset = 2}));
  EXPECT_EQ(drawn(logits, 20, {.seed = 3, .offset = 5}),
            drawn(logits, 20, {.seed = 2, .offset = 3, .random_state = state.view({2})}));
}

TEST_F(SampleTest, ARowWithoutATokenGivesMinusOneOrIsReported) {
  StatusWord status(runtime);
  for (const Values& values : {Values{1, NAN, 2}, Values(3, -HUGE_VAL)}) {
    Matrix logits = holding(DType::f32, values);
    EXPECT_EQ(drawn(logits, 1, {}), Values{-1});
    EXPECT_EQ(drawn(logits, 1, {.temperature = 0, .status = status.data()}), Values{0});
    EXPECT_EQ(status.take(), ops::status_bad_logits);
  }
}

}  // namespace
}  // namespace kiln::test
