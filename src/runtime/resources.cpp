// Implements the public handles that own an object of the driver: streams, events, graphs and memory.
#include <algorithm>
#include <limits>
#include <memory>

#include <kiln/event.hpp>
#include <kiln/graph.hpp>
#include <kiln/memory.hpp>
#include <kiln/stream.hpp>

#include "core/fail.hpp"
#include "core/tensor.hpp"
#include "runtime/resource.hpp"

namespace kiln {
namespace {

using OwnedStream = detail::Resource<CUstream, &cuda::Driver::stream_destroy>;
using CapturedGraph = std::unique_ptr<CUgraph_st, PFN_cuGraphDestroy_v10000>;

constinit thread_local int graphs_under_capture = 0;

/// Returns the state of a public handle, or throws if the handle was moved from.
template <class State>
const State& state_of(const std::unique_ptr<State>& state, std::string_view type) {
  if (!state) {
    fail(ErrorCode::invalid_argument, "this {} was moved from", type);
  }
  return *state;
}

bool is_legacy_stream(CUstream stream) {
  return stream == nullptr || stream == CU_STREAM_LEGACY;
}

/// Captures in the thread-local mode, so other threads are free to do what a capture forbids. The stream is
/// usable again afterwards, even if `queue` throws.
CapturedGraph capture_graph(const detail::ContextScope& scope, const std::function<void()>& queue) {
  if (is_legacy_stream(scope.stream())) {
    fail(ErrorCode::invalid_argument, "the legacy stream cannot be captured. Give the Graph a kiln::Stream");
  }
  if (!queue) {
    fail(ErrorCode::invalid_argument, "the Graph has nothing to capture, as its function is empty");
  }

  const cuda::Driver& driver = scope.driver();
  driver.check(driver.begin_capture(scope.stream(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL), "begin a capture");
  CUgraph graph = nullptr;
  try {
    ++graphs_under_capture;
    queue();
    --graphs_under_capture;
  } catch (...) {
    --graphs_under_capture;
    driver.end_capture(scope.stream(), &graph);
    const CapturedGraph abandoned(graph, driver.graph_destroy);
    throw;
  }
  driver.check(driver.end_capture(scope.stream(), &graph), "end a capture");
  return {graph, driver.graph_destroy};
}

}  // namespace

StreamRef StreamRef::legacy(std::optional<int> device) noexcept {
  StreamRef stream;
  stream.device_ = device;
  return stream;
}

StreamRef StreamRef::per_thread(std::optional<int> device) noexcept {
  StreamRef stream(CU_STREAM_PER_THREAD);
  stream.device_ = device;
  return stream;
}

struct Stream::State {
  std::shared_ptr<const OwnedStream> stream;
};

Stream::Stream(Runtime& runtime, std::optional<int> device) : state_(std::make_unique<State>()) {
  const auto create = [](const cuda::Driver& driver, CUstream* stream) {
    return driver.stream_create(stream, CU_STREAM_NON_BLOCKING);
  };
  state_->stream =
      std::make_shared<const OwnedStream>(runtime, StreamRef::legacy(device), "create a stream", create);
  detail::Access::state(runtime)->streams().add(handle(), state_->stream);
}

Stream::Stream(Stream&&) noexcept = default;
Stream& Stream::operator=(Stream&&) noexcept = default;
Stream::~Stream() = default;

void Stream::synchronize() const {
  detail::ContextScope(state_of(state_, "Stream").stream->gpus(), handle()).synchronize();
}

CUstream_st* Stream::handle() const {
  return state_of(state_, "Stream").stream->handle();
}

struct Event::State : detail::Resource<CUevent, &cuda::Driver::event_destroy> {
  using Resource::Resource;
};

Event::Event(Runtime& runtime, StreamRef stream) {
  const auto create = [](const cuda::Driver& driver, CUevent* event) {
    return driver.event_create(event, CU_EVENT_DEFAULT);
  };
  state_ = std::make_unique<State>(runtime, stream, "create an event", create);
}

Event::Event(Event&&) noexcept = default;
Event& Event::operator=(Event&&) noexcept = default;
Event::~Event() = default;

void Event::record(StreamRef stream) {
  const detail::ContextScope scope(state_of(state_, "Event").gpus(), stream);
  scope.driver().check(scope.driver().event_record(handle(), scope.stream()), "record an event");
}

void Event::precede(StreamRef stream) const {
  const detail::ContextScope scope(state_of(state_, "Event").gpus(), stream);
  scope.driver().check(scope.driver().stream_wait_event(scope.stream(), handle(), 0),
                       "make a stream wait for an event");
}

void Event::synchronize() const {
  const cuda::Driver& driver = state_of(state_, "Event").gpus().driver();
  const cuda::RelaxedCapture relaxed(driver);
  driver.check(driver.event_synchronize(handle()), "wait for an event");
}

std::chrono::duration<double> Event::since(const Event& start) const {
  start.synchronize();
  synchronize();

  float milliseconds = 0;
  const cuda::Driver& driver = state_->gpus().driver();
  const cuda::RelaxedCapture relaxed(driver);
  driver.check(driver.event_elapsed_time(&milliseconds, start.handle(), handle()),
               "measure the time between two events");
  return std::chrono::duration<double, std::milli>(milliseconds);
}

CUevent_st* Event::handle() const {
  return state_of(state_, "Event").handle();
}

struct Graph::State : detail::Resource<CUgraphExec, &cuda::Driver::graph_exec_destroy> {
  using Resource::Resource;
};

Graph::Graph(Runtime& runtime, StreamRef stream, const std::function<void()>& queue) {
  const detail::ContextScope scope(detail::Access::state(runtime)->gpus(), stream);
  const CapturedGraph graph = capture_graph(scope, queue);
  const auto create = [&](const cuda::Driver& driver, CUgraphExec* executable) {
    return driver.graph_instantiate(executable, graph.get(), 0);
  };
  state_ = std::make_unique<State>(runtime, stream, "instantiate a graph", create);
}

Graph::Graph(Graph&&) noexcept = default;
Graph& Graph::operator=(Graph&&) noexcept = default;
Graph::~Graph() = default;

void Graph::launch(StreamRef stream) const {
  const detail::ContextScope scope(state_of(state_, "Graph").gpus(), stream);
  scope.driver().check(scope.driver().graph_launch(handle(), scope.stream()), "launch a graph");
}

CUgraphExec_st* Graph::handle() const {
  return state_of(state_, "Graph").handle();
}

void copy(Runtime& runtime, void* destination, const void* source, std::size_t bytes, StreamRef stream) {
  if (bytes > 0) {
    detail::ContextScope(detail::Access::state(runtime)->gpus(), stream).copy(destination, source, bytes);
  }
}

void zero(Runtime& runtime, void* destination, std::size_t bytes, StreamRef stream) {
  if (bytes > 0 && destination == nullptr) {
    fail(ErrorCode::invalid_argument, "cannot set {} bytes to zero: the destination is null", bytes);
  }
  if (bytes > 0) {
    const detail::ContextScope scope(detail::Access::state(runtime)->gpus(), stream);
    scope.driver().check(
        scope.driver().memory_set(cuda::device_address(destination), 0, bytes, scope.stream()),
        "set memory to zero");
  }
}

struct PinnedBuffer::State : detail::Resource<void*, &cuda::Driver::host_free> {
  using Resource::Resource;
};

PinnedBuffer::PinnedBuffer(Runtime& runtime, std::size_t bytes, StreamRef stream) {
  const auto create = [&](const cuda::Driver& driver, void** data) {
    return driver.host_allocate(data, std::max<std::size_t>(bytes, 1),
                                CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
  };
  state_ = std::make_unique<State>(runtime, stream, formatted("pin {} bytes of host memory", bytes), create);
}

PinnedBuffer::PinnedBuffer(PinnedBuffer&&) noexcept = default;
PinnedBuffer& PinnedBuffer::operator=(PinnedBuffer&&) noexcept = default;
PinnedBuffer::~PinnedBuffer() = default;

void* PinnedBuffer::data() const {
  return state_of(state_, "PinnedBuffer").handle();
}

namespace detail {

struct Allocation::State {
  State(Runtime& runtime, std::size_t elements, std::size_t size, StreamRef stream)
      : count(elements),
        element_size(size),
        own_stream(stream),
        stream_share(Access::state(runtime)->streams().share(stream)),
        memory(runtime, stream, formatted("allocate {} bytes of device memory", elements * size),
               [&](const cuda::Driver& driver, CUdeviceptr* address) {
                 return driver.memory_allocate(address, elements * size);
               }) {}

  void transfer(void* destination, const void* source, std::size_t elements,
                std::optional<StreamRef> stream) const {
    const ContextScope scope(memory.gpus(), stream.value_or(own_stream));
    scope.copy(destination, source, elements * element_size);
    scope.synchronize();
  }

  std::size_t count;
  std::size_t element_size;
  StreamRef own_stream;
  std::shared_ptr<const void> stream_share;
  Resource<CUdeviceptr, &cuda::Driver::memory_free> memory;
};

Allocation::Allocation(Runtime& runtime, std::size_t count, std::size_t element_size, StreamRef stream) {
  if (count > std::numeric_limits<std::size_t>::max() / element_size) {
    fail(ErrorCode::invalid_argument, "cannot allocate {} elements of {} bytes: the size overflows", count,
         element_size);
  }
  if (count == 0) {
    return;
  }

  // A buffer that is made for captured work is likely to be gone by the time that the graph runs.
  if (graphs_under_capture > 0 || (!is_legacy_stream(stream.handle()) &&
                                   ContextScope(Access::state(runtime)->gpus(), stream).is_capturing())) {
    fail(ErrorCode::invalid_argument,
         "a DeviceBuffer cannot be made during graph capture. Make it first, and keep it as long as the "
         "graph");
  }
  state_ = std::make_unique<State>(runtime, count, element_size, stream);
}

Allocation::Allocation() noexcept = default;
Allocation::Allocation(Allocation&&) noexcept = default;
Allocation& Allocation::operator=(Allocation&&) noexcept = default;
Allocation::~Allocation() = default;

void* Allocation::data() const noexcept {
  return state_ ? reinterpret_cast<void*>(state_->memory.handle()) : nullptr;
}

std::size_t Allocation::count() const noexcept {
  return state_ ? state_->count : 0;
}

void Allocation::write(const void* host, std::size_t count, std::optional<StreamRef> stream) {
  if (count > this->count()) {
    fail(ErrorCode::invalid_argument, "cannot write {} elements to a buffer of {}", count, this->count());
  }
  if (count > 0) {
    state_->transfer(data(), host, count, stream);
  }
}

void Allocation::read(void* host, std::size_t count, std::optional<StreamRef> stream) const {
  if (count > this->count()) {
    fail(ErrorCode::invalid_argument, "cannot read {} elements from a buffer of {}", count, this->count());
  }
  if (count > 0) {
    state_->transfer(host, data(), count, stream);
  }
}

void* Allocation::data_for(const Dims& shape) const {
  const auto needed = static_cast<std::size_t>(Layout(shape).size());
  if (needed > count()) {
    fail(ErrorCode::invalid_argument, "the shape {} has {} elements, but the buffer only {}",
         to_string(shape), needed, count());
  }
  return data();
}

}  // namespace detail
}  // namespace kiln
