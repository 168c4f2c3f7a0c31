#include "ops/rope/reference.hpp"
#include "support/operation_test.hpp"

namespace kiln::test {
namespace {

struct CacheCase {
  DType dtype;
  std::int64_t features;
  std::int64_t rotated;  ///< 0 for no tables
  ops::Pairing pairing = ops::Pairing::halves;
  bool is_paged = false;
};

/// Has 2 samples of 3 tokens, with 4 heads on 2, and tables of 8 positions.
class RopePositionsTest : public OperationTest {
 protected:
  void verify(const CacheCase& it, const Values& ids, std::int32_t* status = nullptr) {
    const std::int64_t capacity = it.is_paged ? 4 : 8;
    const Dims cached = {16 / capacity, 2, capacity, it.features};
    const Values pages = {3, 1, 0, 2};
    const bool rotates = it.rotated > 0;
    const auto make = [&](DType dtype, const Dims& shape) {
      return is_dense ? Scattered(runtime, dtype, shape, draw(Layout(shape).size()))
                      : scattered(dtype, shape);
    };
    Scattered q = make(it.dtype, {2, 4, 3, it.features});
    std::array heads = {make(it.dtype, {2, 2, 3, it.features}), make(it.dtype, {2, 2, 3, it.features})};
    std::array caches = {make(it.dtype, cached), make(it.dtype, cached)};
    std::array tables = {make(DType::f32, {8, it.rotated}), make(DType::f32, {8, it.rotated})};
    Scattered positions = holding_anyhow(DType::i32, {2, 3}, ids);
    Scattered page_table = holding_anyhow(DType::i32, {2, 2}, pages);
    const auto if_rotates = [&](Scattered& tensor) { return rotates ? tensor.tensor() : Tensor(); };
    run(ops::rope_and_cache,
        {heads[0].tensor(), heads[1].tensor(), positions.tensor(), caches[0].tensor(), caches[1].tensor(),
         if_rotates(q), if_rotates(q), if_rotates(tables[0]), if_rotates(tables[1]),
         it.is_paged ? page_table.tensor() : Tensor(), it.pairing, status});

    const auto position_of = [&](std::size_t row, std::size_t count) {
      const auto position = static_cast<std::int64_t>(ids[row / (3 * count) * 3 + row % 3]);
      return position < 8 ? position : -1;
    };
    const auto rotated = [&](const Scattered& x, std::size_t count) {
      return RopeReference{static_cast<std::size_t>(it.features),
                           static_cast<std::size_t>(it.rotated),
                           it.pairing,
                           [&](std::size_t row) { return position_of(row, count); },
                           exactly(tables[0].values()),
                           exactly(tables[1].values())}
          .forward(x.values());
    };
    EXPECT_TRUE(q.holds(rotated(q, 4)));
    for (std::size_t part = 0; part < 2; ++part) {
      const Results rows = part == 0 ? rotated(heads[0], 2) : exactly(heads[1].values());
      Results expected = exactly(caches.at(part).values());
      for (std::int64_t row = 0; row < 12; ++row) {
        if (const std::int64_t position = position_of(row, 2); position >= 0) {
          const auto page =
              it.is_paged ? static_cast<std::int64_t>(pages[row / 6 * 2 + position / 4]) : row / 6;
          std::copy_n(&rows[row * it.features], it.features,
                      &expected[((page * 2 + row / 3 % 2) * capacity + position % capacity) * it.features]);
        }
      }
      EXPECT_TRUE(caches.at(part).holds(expected));
    }
  }

  bool is_dense = true;
};

TEST_F(RopePositionsTest, KeysAndValuesLandInTheirSlotsOfPlainAndPagedCaches) {
  for (const bool dense : {true, false}) {
    is_dense = dense;
    for (const CacheCase& it :
         {CacheCase{DType::bf16, 64, 64}, CacheCase{DType::bf16, 64, 0, {}, true},
          CacheCase{DType::f16, 40, 16, ops::Pairing::interleaved, true}, CacheCase{DType::f32, 7, 4}}) {
      verify(it, {5, 6, 7, 0, 4, 2});
    }
  }
}

TEST_F(RopePositionsTest, ATokenWithABadPositionIsNotCached) {
  StatusWord status(runtime);
  verify({DType::bf16, 64, 64}, {5, -1, 7, 8, 4, 2}, status.data());
  EXPECT_EQ(status.take(), ops::status_bad_index);
}

TEST_F(RopePositionsTest, RopeTakesEachTokensPositionInBothPasses) {
  for (const Dims& tokens : {Dims(6), Dims(3, 2)}) {
    const Dims shape = tokens.rank() == 1 ? Dims(6, 3, 16) : Dims(3, 2, 3, 16);
    Scattered ids = holding_anyhow(DType::i64, tokens, {1, 0, 1, 2, 0, 1});
    Scattered angles = scattered(DType::f32, {2, 16});
    Scattered x = scattered(DType::f32, shape);
    Scattered y = scattered(DType::f32, shape);
    RopeReference reference{
        16, 16, {}, [&](std::size_t row) { return row / 3 == 3 ? -1 : std::lround(ids.values()[row / 3]); }};
    reference.set_angles(angles.values());

    StatusWord status(runtime);
    run(ops::rope, {.x = x.tensor(),
                    .y = y.tensor(),
                    .angles = angles.tensor(),
                    .status = status.data(),
                    .position_ids = ids.tensor()});
    EXPECT_TRUE(y.holds(reference.forward(x.values())));
    run(ops::rope_backward, {.dy = x.tensor(),
                             .dx = y.tensor(),
                             .angles = angles.tensor(),
                             .status = status.data(),
                             .position_ids = ids.tensor()});
    EXPECT_TRUE(y.holds(reference.backward(x.values())));
    EXPECT_EQ(status.take(), ops::status_bad_index);

    run(ops::rope,
        {.x = x.tensor(), .y = y.tensor(), .angles = angles.tensor(), .position_ids = ids.tensor()});
    EXPECT_EQ(std::ranges::count_if(y.read(), [](double it) { return std::isnan(it); }), 3 * 16);
  }
}

}  // namespace
}  // namespace kiln::test
