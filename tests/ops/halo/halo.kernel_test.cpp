// One rank can be its own neighbour, and another can stay away. Ranks that are processes are tested from
// Python.
#include <thread>

#include <kiln/ops/halo.hpp>

#include "stand_in/nccl.hpp"
#include "support/operation_test.hpp"

namespace kiln::test {
namespace {

using namespace std::chrono_literals;
using ops::Neighbours;

class HaloTest : public OperationTest {
 protected:
  /// Returns the pools of so many ranks of this process.
  std::vector<PeerPool> connected_pools(int ranks) {
    std::vector<PeerPool> pools;
    std::vector<PeerPool::Handle> handles;
    for (int rank = 0; rank < ranks; ++rank) {
      handles.push_back(pools.emplace_back(runtime, 1 << 20, 1000).handle());
    }
    std::ranges::for_each(pools, [&](PeerPool& it) { it.connect(handles); });
    return pools;
  }

  Scattered counting(DType dtype, const Dims& shape) {
    Values values(Layout(shape).size());
    std::ranges::generate(values, [&] { return 1 + below(200); });
    return holding_anyhow(dtype, shape, values);
  }

  /// Exchanges tensors of all kinds with a rank that has itself or nobody on each side.
  void verify_own_halos(Neighbours& neighbours, bool is_ring) {
    for (int i = 0; i < 30; ++i) {
      std::vector<std::int64_t> shape(1 + below(4));
      std::ranges::generate(shape, [&] { return one_in(3) ? 8 : below(6); });
      const auto axis = static_cast<int>(below(std::ssize(shape)));
      const auto halo = static_cast<int>(below(3));
      const std::int64_t own = halo + below(4);
      shape[axis] = own + 2L * halo;
      Scattered x = counting(std::array{DType::u8, DType::bf16, DType::f32, DType::i64}.at(below(4)), shape);
      run(ops::halo_exchange, {x.tensor(), axis, halo, &neighbours});

      const std::int64_t stride = Layout(shape).strides()[axis];
      EXPECT_TRUE(x.holds(tabulate(x.values().size(), [&](std::int64_t at) {
        const std::int64_t slice = at / stride % shape[axis];
        if (slice >= halo && slice < halo + own) {
          return x.values()[at];
        }
        return is_ring ? x.values()[at + (slice < halo ? own : -own) * stride] : 0;
      })));
    }
    neighbours.check();
  }

  void verify_failure(Neighbours& neighbours, std::string_view cause) {
    Scattered x = counting(DType::f16, {3, 2});
    const ops::HaloExchangeArgs args{.x = x.tensor(), .axis = 0, .neighbours = &neighbours};
    const auto start = std::chrono::steady_clock::now();
    ops::halo_exchange(runtime, args);
    const Values after = x.read();
    EXPECT_LT(std::chrono::steady_clock::now() - start, 30s);
    EXPECT_TRUE(after[0] == 0 && after[2] == x.values()[2] && std::isnan(after[4]));
    EXPECT_TRUE(fails([&] { neighbours.check(); }, ErrorCode::peer_failed, {"rank 0 of 2", cause}));
    EXPECT_TRUE(fails([&] { ops::halo_exchange(runtime, args); }, ErrorCode::peer_failed, {cause}));
  }
};

TEST_F(HaloTest, APoolDealsAlignedOffsetsFromTwoRegions) {
  std::vector pools = connected_pools(2);
  PeerPool& pool = pools[1];
  EXPECT_EQ(std::pair(pool.rank(), pool.ranks()), std::pair(1, 2));
  EXPECT_EQ(pool.allocate(1, PeerPool::Region::permanent), 0);
  EXPECT_EQ(pool.allocate(0, PeerPool::Region::permanent), 256);
  EXPECT_EQ(pool.allocate(257, PeerPool::Region::resettable), 1 << 20);
  EXPECT_TRUE(fails([&] { std::ignore = pool.allocate(513, PeerPool::Region::resettable); },
                    ErrorCode::invalid_argument, {"resettable region has 512 of 1024 left"}));
  pool.reset();
  EXPECT_EQ(pool.allocate(1024, PeerPool::Region::resettable), 1 << 20);
  EXPECT_EQ(pool.allocate(8, PeerPool::Region::permanent), 256);

  int value = 7;
  copy(runtime, pool.address(0, 256), &value, sizeof value);
  value = 0;
  copy(runtime, &value, pools[0].address(0, 256), sizeof value);
  runtime.synchronize();
  EXPECT_EQ(value, 7);
  EXPECT_TRUE(fails([&] { std::ignore = pool.address(2, 0); }, ErrorCode::invalid_argument, {"rank 2"}));
}

TEST_F(HaloTest, APoolRefusesHandlesThatDoNotFit) {
  PeerPool pool(runtime, 256, 0);
  const PeerPool larger(runtime, 512, 0);
  const auto refuses = [&](const std::vector<PeerPool::Handle>& handles, std::string_view message) {
    return fails([&] { pool.connect(handles); }, ErrorCode::invalid_argument, {message});
  };
  EXPECT_TRUE(refuses({larger.handle()}, "have it 0 times"));
  EXPECT_TRUE(refuses({pool.handle(), pool.handle()}, "have it 2 times"));
  EXPECT_TRUE(refuses({pool.handle(), larger.handle()}, "rank 1 has 512 and 0 bytes"));
  EXPECT_TRUE(refuses({{}, pool.handle()}, "not the handle of a pool"));
  EXPECT_TRUE(fails([&] { const ops::Neighbours early(runtime, pool, 0); }, ErrorCode::invalid_argument,
                    {"must be connected"}));
  pool.connect(std::vector<PeerPool::Handle>{pool.handle()});
  EXPECT_TRUE(refuses({pool.handle()}, "connected already"));
}

TEST_F(HaloTest, HalosOfAnyLayoutGoRoundARingOfOneOrAreZero) {
  for (const bool is_ring : {false, true}) {
    Neighbours neighbours(runtime, connected_pools(1)[0], 1 << 14);
    neighbours.choose(is_ring ? 0 : -1, is_ring ? 0 : -1);
    verify_own_halos(neighbours, is_ring);
    EXPECT_TRUE(
        fails([&] { neighbours.choose(0, -1); }, ErrorCode::invalid_argument, {"after the first exchange"}));
  }
}

TEST_F(HaloTest, NcclCarriesThemToo) {
  Neighbours neighbours(runtime, ops::make_nccl_id(runtime), 0, 1);
  verify_own_halos(neighbours, false);
  neighbours.choose(0, 0);
  verify_own_halos(neighbours, true);
}

TEST_F(HaloTest, TensorsOfTheirOwnCanBeExchangedInPlace) {
  Neighbours ring(runtime, connected_pools(1)[0], 1024);
  ring.choose(0, 0);
  Scattered lower = counting(DType::f16, {2, 1, 3, 8});
  Scattered upper = counting(DType::f16, {2, 1, 3, 8});
  run(ops::neighbour_exchange, {lower.tensor(), upper.tensor(), lower.tensor(), upper.tensor(), &ring});
  EXPECT_TRUE(lower.holds(exactly(upper.values())));
  EXPECT_TRUE(upper.holds(exactly(lower.values())));
}

TEST_F(HaloTest, BadCallsAreRefusedBeforeAnyWait) {
  Neighbours small(runtime, connected_pools(1)[0], 256);
  Scattered x = counting(DType::f32, {3, 65});
  const auto refuses = [&](const ops::HaloExchangeArgs& args, std::string_view message) {
    return fails([&] { ops::halo_exchange(runtime, args); }, ErrorCode::invalid_argument, {message});
  };
  EXPECT_TRUE(refuses({x.tensor(), 0, 1, &small}, "260 bytes, but the neighbours were made for at most 256"));
  EXPECT_TRUE(refuses({x.tensor(), 0, 2, &small}, "two halos of 2 slices"));
  EXPECT_TRUE(refuses({x.tensor(), 2, 1, &small}, "an axis 2"));
  EXPECT_TRUE(refuses({x.tensor()}, "neighbours is required"));
  EXPECT_TRUE(fails([&] { small.choose(0, 1); }, ErrorCode::invalid_argument, {"no rank 1 among 1"}));
  EXPECT_TRUE(fails([&] { Neighbours(runtime, connected_pools(1)[0], 1 << 19); }, ErrorCode::invalid_argument,
                    {"permanent region"}));
  EXPECT_TRUE(fails([&] { Neighbours(runtime, connected_pools(1)[0], 256, 0s); }, ErrorCode::invalid_argument,
                    {"timeout"}));
}

TEST_F(HaloTest, ARankThatNeverArrivesGivesAnErrorAndLearnsOfIt) {
  const std::vector pools = connected_pools(2);
  Neighbours first(runtime, pools[0], 256, 50ms);
  Neighbours late(runtime, pools[1], 256, 1h);
  verify_failure(first, "did not arrive within 0.05 s");

  // The first exchange was sent before the failure, and so arrives.
  Scattered x = counting(DType::f16, {3, 2});
  for (int i = 0; i < 2; ++i) {
    late.check();
    run(ops::halo_exchange, {.x = x.tensor(), .axis = 0, .neighbours = &late});
  }
  EXPECT_TRUE(
      fails([&] { late.check(); }, ErrorCode::peer_failed, {"an exchange of a neighbour has failed"}));
}

TEST_F(HaloTest, AHaloOfAnotherSizeIsAnError) {
  const std::vector pools = connected_pools(2);
  Neighbours first(runtime, pools[0], 256);
  Neighbours second(runtime, pools[1], 256, 10ms);
  Scattered wider = counting(DType::f16, {3, 4});
  run(ops::halo_exchange, {.x = wider.tensor(), .axis = 0, .neighbours = &second});
  verify_failure(first, "another size");
}

TEST_F(HaloTest, ARankThatNeverJoinsTheCommunicatorGivesAnError) {
  EXPECT_TRUE(fails([&] { Neighbours(runtime, ops::make_nccl_id(runtime), 0, 2, 300ms); },
                    ErrorCode::peer_failed, {"not all 2 ranks have joined"}));
}

TEST_F(HaloTest, TheHostsCommunicatorIsUsedAndAbortedOnlyAfterATimeout) {
  if (!on_harness()) {
    GTEST_SKIP() << "NCCL takes only one rank of a process on each GPU";
  }
  stand_in::Ranks ranks(2);
  std::array<ncclComm, 2> communicators = {{{ranks, 0}, {ranks, 1}}};
  std::array xs = {counting(DType::f16, {3, 2}), counting(DType::f16, {3, 2})};
  const auto take_part = [&](std::size_t rank) {
    Neighbours neighbours(runtime, &communicators.at(rank));
    ops::halo_exchange(runtime, {.x = xs.at(rank).tensor(), .axis = 0, .neighbours = &neighbours});
  };
  std::thread other(take_part, 1);
  take_part(0);
  other.join();
  const Values& first = xs[0].values();
  const Values& second = xs[1].values();
  EXPECT_EQ(xs[0].read(), (Values{0, 0, first[2], first[3], second[2], second[3]}));
  EXPECT_EQ(xs[1].read(), (Values{first[2], first[3], second[2], second[3], 0, 0}));
  EXPECT_FALSE(communicators[0].is_aborted);

  Neighbours abandoned(runtime, communicators.data(), 50ms);
  verify_failure(abandoned, "has died");
  EXPECT_TRUE(communicators[0].is_aborted);
}

}  // namespace
}  // namespace kiln::test
