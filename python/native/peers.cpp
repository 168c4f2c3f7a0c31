#include "peers.hpp"

#include <algorithm>
#include <mutex>
#include <set>

#include "arrays.hpp"
#include "calls.hpp"
#include "runtime.hpp"

namespace kiln::python {
namespace {

using OwnedPool = Owned<kiln_peer_pool>;
using OwnedNeighbours = Owned<kiln_neighbours>;

std::size_t byte_count(Keywords& given, const char* name) {
  const std::int64_t count = given.integer(name);
  if (count < 0) {
    refuse_value(std::string(name) + " is " + std::to_string(count) + ", but must not be negative");
  }
  return static_cast<std::size_t>(count);
}

kiln_peer_id id_in(PyObject* object) {
  const std::string_view bytes = text_of(object);
  kiln_peer_id id;
  if (bytes.size() != sizeof id) {
    refuse_value("a handle or an id has " + std::to_string(sizeof id) + " bytes, and not " +
                 std::to_string(bytes.size()));
  }
  std::ranges::copy(bytes, id.bytes);
  return id;
}

Object bytes_of(const kiln_peer_id& id) {
  return Object(PyBytes_FromStringAndSize(id.bytes, sizeof id));
}

bool is_given(PyObject* object) {
  return object != nullptr && object != Py_None;
}

/// Operations take neighbours by their address, so any other number would crash the process.
struct LiveNeighbours {
  std::mutex mutex;
  std::set<const void*> addresses;
};

LiveNeighbours& live_neighbours() {
  static auto* const live = new LiveNeighbours();  // Python may free its objects after the static ones.
  return *live;
}

void destroy_neighbours(kiln_neighbours* neighbours) {
  {
    const std::scoped_lock lock(live_neighbours().mutex);
    live_neighbours().addresses.erase(neighbours);
  }
  kiln_neighbours_destroy(neighbours);
}

}  // namespace

void check_are_neighbours(const void* address) {
  const std::scoped_lock lock(live_neighbours().mutex);
  if (!live_neighbours().addresses.contains(address)) {
    refuse_value("must be live Neighbours, or their address");
  }
}

Object make_peer_pool(Keywords& given) {
  kiln_runtime* const runtime = given.handle<Runtime>("runtime").get();
  const std::size_t permanent = byte_count(given, "permanent_bytes");
  const std::size_t resettable = byte_count(given, "resettable_bytes");
  const kiln_stream_ref stream = ArrayReader(given.object("stream")).stream();
  auto pool = std::make_unique<OwnedPool>(create_in_kiln(kiln_peer_pool_destroy, [&](kiln_peer_pool** it) {
    return kiln_peer_pool_create(runtime, permanent, resettable, stream, it);
  }));
  kiln_peer_id handle;
  check(kiln_peer_pool_handle(pool->get(), &handle));
  return build("(OO)", handle_for(std::move(pool)).get(), bytes_of(handle).get());
}

Object connect_peer_pool(Keywords& given) {
  kiln_peer_pool* const pool = given.handle<OwnedPool>("pool").get();
  const Items items(given.object("handles"));
  std::vector<kiln_peer_id> handles;
  for (std::size_t i = 0; i < items.size(); ++i) {
    handles.push_back(id_in(items[i]));
  }
  call_kiln([&] { return kiln_peer_pool_connect(pool, handles.data(), handles.size()); });
  return Object::none();
}

Object allocate_in_peer_pool(Keywords& given) {
  std::size_t offset = 0;
  check(kiln_peer_pool_allocate(given.handle<OwnedPool>("pool").get(), byte_count(given, "size"),
                                given.small_integer("resettable"), &offset));
  return Object(PyLong_FromSize_t(offset));
}

Object reset_peer_pool(Keywords& given) {
  check(kiln_peer_pool_reset(given.handle<OwnedPool>("pool").get()));
  return Object::none();
}

Object address_in_peer_pool(Keywords& given) {
  void* address = nullptr;
  check(kiln_peer_pool_address(given.handle<OwnedPool>("pool").get(), given.small_integer("rank"),
                               byte_count(given, "offset"), &address));
  return Object(PyLong_FromVoidPtr(address));
}

Object make_nccl_id(Keywords& given) {
  kiln_runtime* const runtime = given.handle<Runtime>("runtime").get();
  kiln_peer_id id;
  call_kiln([&] { return kiln_nccl_id_make(runtime, &id); });
  return bytes_of(id);
}

Object pool_bytes_of_neighbours(Keywords& given) {
  std::size_t bytes = 0;
  check(kiln_neighbours_pool_bytes(byte_count(given, "most_halo_bytes"), &bytes));
  return Object(PyLong_FromSize_t(bytes));
}

Object make_neighbours(Keywords& given) {
  kiln_runtime* const runtime = given.handle<Runtime>("runtime").get();
  const bool has_id = is_given(given.object("nccl_id"));
  const kiln_peer_id id = has_id ? id_in(given.object("nccl_id")) : kiln_peer_id{};
  const kiln_neighbours_options options{
      sizeof options,
      is_given(given.object("pool")) ? given.handle<OwnedPool>("pool").get() : nullptr,
      byte_count(given, "most_halo_bytes"),
      has_id ? &id : nullptr,
      given.small_integer("rank"),
      given.small_integer("ranks"),
      is_given(given.object("communicator")) ? address_of(given.object("communicator")) : nullptr,
      given.real("timeout")};
  const kiln_stream_ref stream = ArrayReader(given.object("stream")).stream();
  auto neighbours =
      std::make_unique<OwnedNeighbours>(create_in_kiln(destroy_neighbours, [&](kiln_neighbours** it) {
        return kiln_neighbours_create(runtime, &options, stream, it);
      }));
  {
    const std::scoped_lock lock(live_neighbours().mutex);
    live_neighbours().addresses.insert(neighbours->get());
  }
  const Object address(PyLong_FromVoidPtr(neighbours->get()));
  return build("(OO)", handle_for(std::move(neighbours)).get(), address.get());
}

Object choose_neighbours(Keywords& given) {
  check(kiln_neighbours_choose(given.handle<OwnedNeighbours>("neighbours").get(),
                               given.small_integer("lower"), given.small_integer("upper")));
  return Object::none();
}

Object check_neighbours(Keywords& given) {
  check(kiln_neighbours_check(given.handle<OwnedNeighbours>("neighbours").get()));
  return Object::none();
}

}  // namespace kiln::python
