#include "ops/attention/batch.hpp"

namespace kiln::test {
namespace {

TEST_P(AttentionTest, MatchesFloat64AtLengthsAroundTheEdgesOfTiles) {
  for (const std::int64_t length : {1, 15, 17, 64, 127, 129, 193}) {
    verify({.queries = length});
    verify({.queries = length, .head_size = 128, .options = {.causal = true}});
  }
}

TEST_P(AttentionTest, MatchesFloat64AtEveryKindOfHeadSize) {
  for (const std::int64_t head_size : scaled<std::vector<std::int64_t>>(
           {1, 8, 32, 36, 40, 48, 72, 80, 96, 100, 112, 136, 160, 176, 192, 208, 224, 240, 255, 256},
           {32, 36, 80, 160, 256})) {
    verify({.queries = 70, .keys = 140, .head_size = head_size, .dtype = DType::f16});
  }
}

TEST_P(AttentionTest, AlignsCausalityToTheLastKeyAndGivesZerosToQueriesThatSeeNothing) {
  verify({.queries = 40, .keys = 300, .options = {.causal = true}});
  verify({.queries = 300, .keys = 40, .options = {.causal = true}});
  verify({.queries = 40, .keys = 200, .options = {.window_right = -160}});
}

TEST_P(AttentionTest, SlidesAWindow) {
  verify({.queries = scaled(1000, 400), .options = {.causal = true, .window_left = 70}});
  verify({.queries = 270, .keys = 330, .head_size = 128, .options = {.window_left = 3, .window_right = 20}});
  verify({.queries = 50, .options = {.window_left = 0, .window_right = 0}});
  verify({.queries = 50, .options = {.window_left = INT32_MAX, .window_right = INT32_MAX}});
}

TEST_P(AttentionTest, SharesKeysAmongAGroupOfHeadsInEitherOrderOfAxes) {
  verify({.queries = 70, .keys = 135, .samples = 2, .heads = 4, .key_heads = 2, .rows_first = true});
  verify({.queries = 33,
          .samples = 3,
          .heads = 3,
          .key_heads = 1,
          .options = {.causal = true},
          .unordered = true});
}

TEST_P(AttentionTest, TakesMoreTilesThanTheGpuHasMultiprocessors) {
  verify({.queries = 140, .samples = scaled(18, 2), .heads = scaled(8, 3), .options = {.causal = true}});
}

TEST_P(AttentionTest, TakesTensorsThatAreNotAligned) {
  verify({.queries = 40, .samples = 2, .placement = {3, 0}});
  verify({.queries = 40, .heads = 2, .placement = {0, 5}});
  verify({.queries = 40, .heads = 2, .placement = {8, 24}});
}

TEST_P(AttentionTest, NeverReadsKeysPastTheirLength) {
  verify({.queries = 50, .keys = 270, .samples = 4, .key_lengths = {3, 270, 0, 129}});
  verify({.queries = 140, .samples = 2, .options = {.causal = true}, .key_lengths = {100, 140}});
}

TEST_P(AttentionTest, KeepsPackedSequencesApartAndFillsTheRowsThatAreLeftOver) {
  verify({.queries = 420, .heads = 2, .query_offsets = {0, 5, 5, 205, 269, 270}});
  verify({.queries = 150,
          .keys = 300,
          .head_size = 128,
          .heads = 2,
          .key_heads = 1,
          .options = {.causal = true},
          .query_offsets = {0, 20, 20, 50, 150},
          .key_offsets = {0, 140, 160, 160, 240}});
  verify({.queries = 10, .query_offsets = {0}});
}

TEST_P(AttentionTest, BroadcastsAMaskThatHidesOrAdds) {
  for (const bool adds : {false, true}) {
    for (const Dims& mask : {Dims(2, 2, 20, 135), Dims(2, 1, 1, 135), Dims(1, 1, 20, 135)}) {
      verify({.queries = 20, .keys = 135, .samples = 2, .heads = 2, .mask = mask, .adds_mask = adds});
    }
    verify({.queries = 150,
            .keys = 160,
            .options = {.causal = true},
            .mask = Dims(1, 1, 150, 160),
            .adds_mask = adds});
  }
}

TEST_P(AttentionTest, DropsTheSameWeightsInBothPassesAndOnBothPaths) {
  const ops::Dropout dropout{.chance = 0.3F, .seed = 7, .offset = 1ULL << 40U};
  verify({.queries = 100,
          .keys = 150,
          .heads = 2,
          .key_heads = 1,
          .options = {.causal = true, .dropout = dropout}});
  verify({.queries = 100, .options = {.dropout = dropout}, .query_offsets = {0, 21, 100}});
  verify({.queries = 20, .options = {.dropout = {.chance = 1}}});
}

TEST_P(AttentionTest, DropsItsShareAndDrawsAnewForEachSeedOffsetHeadAndSample) {
  const auto kept = [&](const ops::Dropout& dropout) {
    return kept_weights(
        {.queries = 64, .samples = 2, .heads = 2, .options = {.dropout = dropout, .portable = !GetParam()}});
  };
  const std::vector<Values> first = kept({.chance = 0.25F, .seed = 5, .offset = 9});
  std::vector<Values> all = first;
  all.push_back(kept({.chance = 0.25F, .seed = 6, .offset = 9}).front());
  all.push_back(kept({.chance = 0.25F, .seed = 5, .offset = 10}).front());
  all.push_back(kept({.chance = 0.25F, .seed = 5, .offset = 9 + (1ULL << 32U)}).front());

  // Of 4,096 weights, 1,024 are dropped and 256 in both of two draws. The bounds are five standard
  // deviations.
  for (std::size_t i = 0; i < all.size(); ++i) {
    EXPECT_NEAR(static_cast<double>(std::ranges::count(all[i], 0)), 1024, 140);
    for (std::size_t j = 0; j < i; ++j) {
      EXPECT_NEAR(std::inner_product(all[i].begin(), all[i].end(), all[j].begin(), 0, std::plus(),
                                     [](double a, double b) { return int{a == 0 && b == 0}; }),
                  256, 80);
    }
  }

  const DeviceBuffer<std::int64_t> state(runtime, std::vector<std::int64_t>{3, 8});
  EXPECT_EQ(kept({.chance = 0.25F, .seed = 2, .offset = 1, .random_state = {state.data(), {2}}}), first);
}

TEST_P(AttentionTest, MatchesFloat64OnPeakedScoresAndOnScoresThatKeepRising) {
  verify({.queries = 40, .keys = 400, .spread = 4});

  AttentionBatch batch = batch_of({.queries = 260, .keys = 520, .dtype = DType::f16});
  fill(batch);
  for (std::int64_t row = 0; row < 520; ++row) {
    batch.q.row(0, 0, row % 260)[0] = static_cast<double>(row % 20) / 4 - 1;
    batch.k.row(0, 0, row)[0] = static_cast<double>(row) / 4;
  }
  batch.q.write();
  batch.k.write();
  verify(batch);
}

TEST_P(AttentionTest, SplitsTheKeysOfAFewQueries) {
  verify({.queries = 1, .keys = 700, .heads = 4, .key_heads = 2});
  verify({.queries = 5,
          .keys = 300,
          .samples = 2,
          .heads = 4,
          .key_heads = 1,
          .options = {.causal = true},
          .key_lengths = {298, 70}});
}

TEST_P(AttentionTest, TakesNoQueriesNoKeysAndNoSamples) {
  verify({.queries = 0, .keys = 20});
  verify({.queries = 20, .keys = 0});
  verify({.queries = 20, .samples = 0});
}

TEST_P(AttentionTest, MatchesFloat64OnSeededShapesAndOptions) {
  for (int trial = 0; trial < scaled(24, 6); ++trial) {
    AttentionCase c{.queries = 1 + below(scaled(500, 200)),
                    .keys = 1 + below(scaled(500, 200)),
                    .head_size = one_in(2) ? 64 : 128,
                    .key_heads = 1 + below(2),
                    .options = {.scale = 0.05F * static_cast<float>(1 + below(4)), .causal = one_in(2)},
                    .unordered = one_in(2),
                    .rows_first = one_in(2)};
    c.heads = c.key_heads * (1 + below(2));
    if (one_in(3)) {
      c.options.window_left = below(200);
    }
    const auto cut = [&](std::int64_t rows) { return static_cast<int>(below(rows + 1)); };
    if (one_in(3)) {
      c.query_offsets = {0, cut(c.queries), cut(c.queries), cut(c.queries)};
      c.key_offsets = {0, cut(c.keys), cut(c.keys), cut(c.keys)};
      std::ranges::sort(c.query_offsets);
      std::ranges::sort(c.key_offsets);
    } else if (one_in(3)) {
      c.key_lengths = {cut(c.keys)};
    }
    verify(c);
  }
}

TEST_P(AttentionTest, RepeatsItsGradientsBitForBit) {
  AttentionBatch batch =
      batch_of({.queries = scaled(3000, 140), .heads = scaled(8, 1), .key_heads = scaled(4, 1)});
  fill(batch);
  run(ops::attention, batch.forward());
  run(ops::attention_backward, batch.backward());
  const std::array first = {batch.dq.matrix.read(), batch.dk.matrix.read(), batch.dv.matrix.read()};
  for (int again = 0; again < scaled(4, 1); ++again) {
    run(ops::attention_backward, batch.backward());
    EXPECT_TRUE(first ==
                (std::array{batch.dq.matrix.read(), batch.dk.matrix.read(), batch.dv.matrix.read()}));
  }
}

class BadAttentionTest : public AttentionTest {
 protected:
  /// Checks that the first of two equal parts of each output is marked as bad, and the second too if
  /// `spoils_all`.
  void expect_loud(const AttentionCase& c, std::int32_t bit, bool spoils_all) {
    AttentionBatch batch = batch_of(c);
    for (HeadTensor* const input : {&batch.q, &batch.k, &batch.v, &batch.d_o}) {
      input->matrix.write(draw(std::ssize(input->values)));
    }

    StatusWord status(runtime);
    for (std::int32_t* const word : {static_cast<std::int32_t*>(nullptr), status.data()}) {
      run(ops::attention, batch.forward(word));
      EXPECT_EQ(status.take(), word != nullptr ? bit : 0);
      run(ops::attention_backward, batch.backward(word));
      EXPECT_EQ(status.take(), word != nullptr ? bit : 0);
      for (const HeadTensor* const output : {&batch.o, &batch.dq, &batch.dk, &batch.dv}) {
        const Values got = output->matrix.read();
        const std::span bad = std::span(got).first(spoils_all ? got.size() : got.size() / 2);
        EXPECT_TRUE(word != nullptr ? are_all_zero(bad) : are_all_nan(bad));
        EXPECT_TRUE(spoils_all || std::fabs(got.back()) > 0);
        EXPECT_TRUE(output->matrix.guards_intact());
      }
    }
  }
};

TEST_P(BadAttentionTest, ABadLengthSpoilsItsSampleAlone) {
  for (const int length : {-1, 41, INT32_MAX, INT32_MIN}) {
    expect_loud({.queries = 20, .keys = 40, .samples = 2, .key_lengths = {length, 40}},
                ops::status_bad_length, false);
  }
  expect_loud({.queries = 2, .keys = 40, .samples = 2, .key_lengths = {41, 40}}, ops::status_bad_length,
              false);
}

TEST_P(BadAttentionTest, ABadOffsetSpoilsTheBatch) {
  for (const std::vector<int>& offsets :
       {std::vector{0, 30, 20, 40}, {0, 10, 20, 41}, {1, 10, 20, 40}, {0, INT32_MIN, INT32_MAX, 40}}) {
    expect_loud({.queries = 40, .query_offsets = offsets}, ops::status_bad_offset, true);
    expect_loud({.queries = 40, .query_offsets = {0, 1, 2, 40}, .key_offsets = offsets},
                ops::status_bad_offset, true);
  }
}

INSTANTIATE_TEST_SUITE_P(Paths, AttentionTest, testing::Bool(), path_name);
INSTANTIATE_TEST_SUITE_P(Paths, BadAttentionTest, testing::Bool(), path_name);

}  // namespace
}  // namespace kiln::test
