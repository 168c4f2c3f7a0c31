#include <array>

#include "c_api/c_test.hpp"

namespace kiln::test {
namespace {

using CPeersTest = CInterfaceTest;

TEST_F(CPeersTest, PoolsConnectAndGiveRoomToNeighbours) {
  std::size_t room = 0;
  ASSERT_TRUE(succeeds(kiln_neighbours_pool_bytes(100, &room)));
  const auto make_pool = [&] {
    return create(kiln_peer_pool_create, kiln_peer_pool_destroy, c_runtime.get(), room, std::size_t{256},
                  kiln_stream_ref{});
  };
  const std::array pools = {make_pool(), make_pool()};
  std::array<kiln_peer_id, 2> handles{};
  ASSERT_TRUE(succeeds(kiln_peer_pool_handle(pools[0].get(), handles.data())));
  ASSERT_TRUE(succeeds(kiln_peer_pool_handle(pools[1].get(), &handles[1])));
  ASSERT_TRUE(succeeds(kiln_peer_pool_connect(pools[0].get(), handles.data(), handles.size())));

  std::size_t offset = 0;
  std::array<void*, 2> addresses{};
  EXPECT_TRUE(succeeds(kiln_peer_pool_allocate(pools[0].get(), 256, 1, &offset)));
  EXPECT_TRUE(succeeds(kiln_peer_pool_address(pools[0].get(), 1, offset, addresses.data())));
  EXPECT_TRUE(succeeds(kiln_peer_pool_address(pools[1].get(), 0, room, &addresses[1])));
  EXPECT_EQ(addresses[0], addresses[1]);
  EXPECT_TRUE(is_invalid(kiln_peer_pool_allocate(pools[0].get(), 1, 1, &offset), {"0 of 256 left"}));
  EXPECT_TRUE(succeeds(kiln_peer_pool_reset(pools[0].get())));
  EXPECT_TRUE(succeeds(kiln_peer_pool_allocate(pools[0].get(), 1, 1, &offset)));

  auto given = sized<kiln_neighbours_options>();
  kiln_neighbours* none = nullptr;
  EXPECT_TRUE(is_invalid(kiln_neighbours_create(c_runtime.get(), &given, {}, &none), {"exactly one"}));
  given.pool = pools[0].get();
  given.most_halo_bytes = 100;
  const auto neighbours =
      create(kiln_neighbours_create, kiln_neighbours_destroy, c_runtime.get(), &given, kiln_stream_ref{});
  EXPECT_TRUE(succeeds(kiln_neighbours_check(neighbours.get())));
  EXPECT_TRUE(is_invalid(kiln_neighbours_choose(neighbours.get(), 2, -1), {"no rank 2"}));
  EXPECT_TRUE(is_invalid(kiln_neighbours_check(nullptr), {"neighbours is null"}));
}

}  // namespace
}  // namespace kiln::test
