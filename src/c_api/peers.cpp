#include <bit>

#include <kiln/ops/halo.hpp>

#include "c_api/boundary.hpp"

struct kiln_peer_pool : kiln::PeerPool {
  using PeerPool::PeerPool;
};

namespace kiln::c_api {
namespace {

// An operation takes this very address as its argument `neighbours`.
ops::Neighbours& neighbours_of(kiln_neighbours* neighbours) {
  return required(reinterpret_cast<ops::Neighbours*>(neighbours), "neighbours");
}

ops::Neighbours* new_neighbours(Runtime& runtime, const kiln_neighbours_options& given, StreamRef stream) {
  const std::array<const void*, 3> ways = {given.pool, given.nccl_id, given.communicator};
  if (std::ranges::count(ways, nullptr) != 2) {
    fail(ErrorCode::invalid_argument,
         "neighbours need exactly one of a pool, an id of NCCL and a communicator");
  }

  const ops::Neighbours::Seconds timeout(
      given.timeout_seconds != 0 ? given.timeout_seconds : ops::Neighbours::default_timeout.count());
  if (given.pool != nullptr) {
    return new ops::Neighbours(runtime, *given.pool, given.most_halo_bytes, timeout, stream);
  }
  if (given.nccl_id != nullptr) {
    return new ops::Neighbours(runtime, std::bit_cast<ops::NcclId>(*given.nccl_id), given.rank, given.ranks,
                               timeout, stream);
  }
  return new ops::Neighbours(runtime, static_cast<ncclComm*>(given.communicator), timeout, stream);
}

}  // namespace
}  // namespace kiln::c_api

kiln_error* kiln_peer_pool_create(kiln_runtime* runtime, size_t permanent_bytes, size_t resettable_bytes,
                                  kiln_stream_ref stream, kiln_peer_pool** pool) {
  using namespace kiln::c_api;
  return produce(pool, [&] {
    return new kiln_peer_pool(required(runtime, "runtime"), permanent_bytes, resettable_bytes,
                              stream_of(stream));
  });
}

void kiln_peer_pool_destroy(kiln_peer_pool* pool) {
  delete pool;
}

kiln_error* kiln_peer_pool_handle(const kiln_peer_pool* pool, kiln_peer_id* handle) {
  using namespace kiln::c_api;
  return produce(handle, [&] { return std::bit_cast<kiln_peer_id>(required(pool, "pool").handle()); });
}

kiln_error* kiln_peer_pool_connect(kiln_peer_pool* pool, const kiln_peer_id* handles, size_t count) {
  using namespace kiln::c_api;
  return guarded([&] {
    std::vector<kiln::PeerPool::Handle> all;
    for (const kiln_peer_id& handle : array_of(handles, count, "handles")) {
      all.push_back(std::bit_cast<kiln::PeerPool::Handle>(handle));
    }
    required(pool, "pool").connect(all);
  });
}

kiln_error* kiln_peer_pool_allocate(kiln_peer_pool* pool, size_t bytes, int32_t is_resettable,
                                    size_t* offset) {
  using namespace kiln::c_api;
  using Region = kiln::PeerPool::Region;
  return produce(offset, [&] {
    return required(pool, "pool")
        .allocate(bytes, is_resettable != 0 ? Region::resettable : Region::permanent);
  });
}

kiln_error* kiln_peer_pool_reset(kiln_peer_pool* pool) {
  using namespace kiln::c_api;
  return guarded([&] { required(pool, "pool").reset(); });
}

kiln_error* kiln_peer_pool_address(const kiln_peer_pool* pool, int32_t rank, size_t offset, void** address) {
  using namespace kiln::c_api;
  return produce(address, [&] { return required(pool, "pool").address(rank, offset); });
}

kiln_error* kiln_nccl_id_make(kiln_runtime* runtime, kiln_peer_id* id) {
  using namespace kiln::c_api;
  return produce(
      id, [&] { return std::bit_cast<kiln_peer_id>(kiln::ops::make_nccl_id(required(runtime, "runtime"))); });
}

kiln_error* kiln_neighbours_pool_bytes(size_t most_halo_bytes, size_t* bytes) {
  return kiln::c_api::produce(bytes, [&] { return kiln::ops::Neighbours::pool_bytes(most_halo_bytes); });
}

kiln_error* kiln_neighbours_create(kiln_runtime* runtime, const kiln_neighbours_options* options,
                                   kiln_stream_ref stream, kiln_neighbours** neighbours) {
  using namespace kiln::c_api;
  return produce(neighbours, [&] {
    return reinterpret_cast<kiln_neighbours*>(new_neighbours(
        required(runtime, "runtime"), read_struct(&required(options, "options")), stream_of(stream)));
  });
}

void kiln_neighbours_destroy(kiln_neighbours* neighbours) {
  delete reinterpret_cast<kiln::ops::Neighbours*>(neighbours);
}

kiln_error* kiln_neighbours_choose(kiln_neighbours* neighbours, int32_t lower, int32_t upper) {
  using namespace kiln::c_api;
  return guarded([&] { neighbours_of(neighbours).choose(lower, upper); });
}

kiln_error* kiln_neighbours_check(kiln_neighbours* neighbours) {
  using namespace kiln::c_api;
  return guarded([&] { neighbours_of(neighbours).check(); });
}
