// The stand-in driver's streams, events and memory. Device memory is host memory, and all work is done at
// once.
#include <algorithm>
#include <cstring>

#include "stand_in/pages.hpp"
#include "stand_in/world.hpp"

using stand_in::Entry;

namespace {

bool is_default(CUstream stream) {
  return stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

CUresult check_context() {
  return stand_in::live_context() != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

/// This is what the stand-in's handle of shared memory holds.
struct SharedBlock {
  long process;
  int descriptor;
  std::size_t size;
};

CUresult touch(CUstream stream) {
  const Entry world;
  world->machine.last_awaited = stream;
  return stand_in::check_stream(stream);
}

}  // namespace

stand_in::Block::Block(std::size_t bytes, int owner) : size(bytes), device(owner) {
  const std::size_t page = page_bytes();
  const std::size_t usable = (bytes + page - 1) / page * page;
  mapped_size_ = usable + 2 * page;
  mapping_ = reserve_pages(mapped_size_);

  char* const first = mapping_ + page;
  open_pages(first, usable);
  std::memset(first, 0xff, usable);
  address = reinterpret_cast<CUdeviceptr>(first + (usable - bytes) / 16 * 16);
}

stand_in::Block::~Block() {
  release_pages(mapping_, mapped_size_);
  if (shared_as >= 0) {
    stop_sharing(shared_as);
  }
}

std::span<char> stand_in::Block::pages() const {
  return {mapping_ + page_bytes(), mapped_size_ - 2 * page_bytes()};
}

CUresult stand_in::check_stream(CUstream stream) {
  if (live_context() != nullptr && !is_default(stream) && stream->context_id != live_context()->id) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  return check_context();
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  stand_in::note_unsafe_call();
  const Entry world;
  if (CUcontext context = stand_in::live_context()) {
    *stream = &world->streams.emplace_back(CUstream_st{context, context->id, flags});
    ++world->machine.streams;
  }
  return check_context();
}

CUresult cuStreamDestroy(CUstream /*stream*/) {
  stand_in::note_unsafe_call();
  --Entry()->machine.streams;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  const Entry world;
  *context = stream->context;
  return stream->context_id == stream->context->id ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult cuStreamGetFlags(CUstream stream, unsigned* flags) {
  *flags = is_default(stream) ? 0 : stream->flags;
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  stand_in::note_unsafe_call();
  return touch(stream);
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  *status = Entry()->machine.is_capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  return touch(stream);
}

// With nothing queued, there is nothing to capture.
CUresult cuStreamBeginCapture(CUstream /*stream*/, CUstreamCaptureMode /*mode*/) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuStreamEndCapture(CUstream /*stream*/, CUgraph* /*graph*/) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* /*executable*/, CUgraph /*graph*/,
                                     unsigned long long /*flags*/) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuGraphLaunch(CUgraphExec /*executable*/, CUstream /*stream*/) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuGraphDestroy(CUgraph /*graph*/) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuGraphExecDestroy(CUgraphExec /*executable*/) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

// kiln's only host function delays a stream, and here nothing is ever queued.
CUresult cuLaunchHostFunc(CUstream stream, CUhostFn /*function*/, void* /*data*/) {
  return touch(stream);
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent /*event*/, unsigned /*flags*/) {
  ++Entry()->machine.event_waits;
  return touch(stream);
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  stand_in::note_unsafe_call();
  const Entry world;
  *event = &world->events.emplace_back();
  ++world->machine.events;
  return check_context();
}

CUresult cuEventDestroy(CUevent /*event*/) {
  stand_in::note_unsafe_call();
  --Entry()->machine.events;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  event->time = Entry()->machine.clock;
  return touch(stream);
}

CUresult cuEventSynchronize(CUevent /*event*/) {
  stand_in::note_unsafe_call();
  return CUDA_SUCCESS;
}

#undef cuEventElapsedTime  // newer headers map it to a version that kiln does not ask for
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {  // NOLINT
  *milliseconds = end->time - start->time;
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  stand_in::note_unsafe_call();
  const Entry world;
  if (size > size_t{1} << 30U) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  if (const CUctx_st* const context = stand_in::live_context()) {
    *address = world->memory.emplace_back(size, context->device).address;
    ++world->machine.allocations;
  }
  return check_context();
}

CUresult cuMemFree(CUdeviceptr address) {
  stand_in::note_unsafe_call();
  const Entry world;
  --world->machine.allocations;  // even for a stale address, so that a test sees the call
  return world->memory.remove_if([&](const auto& block) { return block.address == address; }) == 1
             ? CUDA_SUCCESS
             : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemHostAlloc(void** data, size_t size, unsigned /*flags*/) {
  stand_in::note_unsafe_call();
  *data = new char[size];
  return check_context();
}

CUresult cuMemFreeHost(void* data) {
  stand_in::note_unsafe_call();
  delete[] static_cast<char*>(data);
  return CUDA_SUCCESS;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr address) {
  const Entry world;
  const auto block = std::ranges::find(world->memory, address, &stand_in::Block::address);
  if (block == world->memory.end()) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  block->shared_as = stand_in::share_pages(block->pages().data(), block->pages().size());
  const SharedBlock shared{stand_in::this_process(), block->shared_as, block->size};
  std::memcpy(handle, &shared, sizeof shared);
  return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr* address, CUipcMemHandle handle, unsigned /*flags*/) {
  const Entry world;
  SharedBlock shared{};
  std::memcpy(&shared, &handle, sizeof shared);
  if (shared.process == stand_in::this_process() || cuMemAlloc(address, shared.size) != CUDA_SUCCESS) {
    return CUDA_ERROR_INVALID_CONTEXT;
  }
  const std::span pages = world->memory.back().pages();
  if (!stand_in::map_shared_pages(pages.data(), pages.size(), shared.process, shared.descriptor)) {
    cuMemFree(*address);
    return CUDA_ERROR_INVALID_HANDLE;
  }
  return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
  return cuMemFree(address);
}

CUresult cuCtxEnablePeerAccess(CUcontext /*peer*/, unsigned /*flags*/) {
  return Entry()->machine.has_peer_access ? CUDA_SUCCESS : CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* /*properties*/) {
  stand_in::note_unsafe_call();
  *pool = reinterpret_cast<CUmemoryPool>(&Entry()->machine);
  return Entry()->machine.has_memory_pools ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuMemPoolDestroy(CUmemoryPool /*pool*/) {
  stand_in::note_unsafe_call();
  const Entry world;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool /*pool*/, CUmemPool_attribute /*attribute*/, void* /*value*/) {
  return CUDA_SUCCESS;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t size, CUmemoryPool /*pool*/,
                                 CUstream /*stream*/) {
  return cuMemAlloc(address, size);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream /*stream*/) {
  return cuMemFree(address);
}

CUresult cuMemcpyAsync(CUdeviceptr destination, CUdeviceptr source, size_t size, CUstream stream) {
  std::memcpy(reinterpret_cast<void*>(destination), reinterpret_cast<const void*>(source), size);
  return touch(stream);
}

CUresult cuMemsetD8Async(CUdeviceptr destination, unsigned char value, size_t size, CUstream stream) {
  std::memset(reinterpret_cast<void*>(destination), value, size);
  return touch(stream);
}

// A map of the stand-in's is its arguments, which a test can read back.
CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                const cuuint64_t* sizes, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* steps, CUtensorMapInterleave /*interleave*/,
                                CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                                CUtensorMapFloatOOBfill fill) {
  const Entry world;
  if (stand_in::live_context() == nullptr) {
    return CUDA_ERROR_INVALID_CONTEXT;
  }
  stand_in::TensorMap encoded{address, type, swizzle, promotion, fill};
  std::copy_n(sizes, rank, encoded.sizes.begin());
  std::copy_n(strides, rank - 1, encoded.stride_bytes.begin());
  std::transform(box, box + rank, encoded.box.begin(),
                 [](cuuint32_t it) { return static_cast<std::uint16_t>(it); });
  std::transform(steps, steps + rank, encoded.steps.begin(),
                 [](cuuint32_t it) { return static_cast<std::uint16_t>(it); });
  std::memcpy(map->opaque, &encoded, sizeof encoded);
  return CUDA_SUCCESS;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is the driver's
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values,
                                CUdeviceptr address) {
  const Entry world;
  ++world->machine.pointer_lookups;
  const auto block =
      std::ranges::find_if(world->memory, [&](const auto& it) { return address - it.address < it.size; });
  if (block == world->memory.end() && !world->machine.takes_host_memory) {
    return CUDA_SUCCESS;  // as the real one does, leaving the values as they are
  }

  const int device = block != world->memory.end() ? block->device : stand_in::live_context()->device;
  for (unsigned i = 0; i < count; ++i) {
    if (attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) {
      *static_cast<unsigned*>(values[i]) = CU_MEMORYTYPE_DEVICE;
    } else if (attributes[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) {
      *static_cast<int*>(values[i]) = device;
    } else if (attributes[i] == CU_POINTER_ATTRIBUTE_DEVICE_POINTER) {
      const bool is_mapped = device == stand_in::live_context()->device || world->machine.has_peer_access;
      *static_cast<CUdeviceptr*>(values[i]) = is_mapped ? address : 0;
    }
  }
  return CUDA_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
