#include "device/gpus.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "core/fail.hpp"
#include "platform/exit.hpp"

namespace kiln::detail {
namespace {

std::vector<Device> query_devices(const cuda::Driver& driver) {
  constexpr std::string_view action = "query the GPUs";
  int count = 0;
  driver.check(driver.device_get_count(&count), action);
  if (count == 0) {
    fail(ErrorCode::no_device, "the NVIDIA driver shows no GPU. Check CUDA_VISIBLE_DEVICES and nvidia-smi");
  }

  std::vector<Device> devices;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    CUdevice handle = 0;
    driver.check(driver.device_get(&handle, ordinal), action);
    const auto attribute = [&](CUdevice_attribute which) {
      int value = 0;
      driver.check(driver.device_get_attribute(&value, which, handle), action);
      return value;
    };

    devices.push_back({
        .ordinal = ordinal,
        .handle = handle,
        .capability = {attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
                       attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)},
        .multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
        .max_shared_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
        .has_memory_pools = attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) != 0,
    });
  }
  return devices;
}

bool is_default_stream(CUstream stream) {
  return stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

}  // namespace

Gpus::Gpus(int default_device)
    : default_device_(default_device), devices_(query_devices(driver_)), resources_(devices_.size()) {}

Gpus::~Gpus() {
  if (!cuda::Driver::usable()) {
    return;
  }

  const cuda::RelaxedCapture relaxed(driver_);
  blocks_.free_all();
  for (std::size_t i = 0; i < devices_.size(); ++i) {
    if (const CUmemoryPool* const pool = resources_[i].scratch_pool.peek()) {
      driver_.pool_destroy(*pool);
    }
    if (resources_[i].primary_context.peek() != nullptr) {
      driver_.primary_release(devices_[i].handle);
    }
  }
}

DeviceInfo Gpus::describe(const Device& device) const {
  std::array<char, 256> name{};
  std::size_t memory_bytes = 0;
  driver_.check(driver_.device_get_name(name.data(), name.size() - 1, device.handle), "query the GPU's name");
  driver_.check(driver_.device_total_memory(&memory_bytes, device.handle), "query the GPU's memory");
  return {device.ordinal,         name.data(), device.capability.major, device.capability.minor,
          device.multiprocessors, memory_bytes};
}

CUcontext Gpus::primary_context(int ordinal) {
  const auto index = static_cast<std::size_t>(ordinal);
  if (index >= devices_.size()) {
    fail(ErrorCode::no_device, "there is no GPU {}: the driver shows {}, numbered from 0", ordinal,
         devices_.size());
  }

  return resources_[index].primary_context.get([&] {
    const platform::ExitDelay delay;
    const cuda::RelaxedCapture relaxed(driver_);
    CUcontext context = nullptr;
    driver_.check(driver_.primary_retain(&context, devices_[index].handle),
                  "create the GPU's primary context");
    return context;
  });
}

/// A primary context that was reset keeps its address and its holders, but works only once it is retained
/// again. The CUDA runtime does that at its next call, and so does kiln.
void Gpus::revive_primary_context(CUcontext context) {
  const auto holds_it = [&](const DeviceResources& it) {
    const CUcontext* const held = it.primary_context.peek();
    return held != nullptr && *held == context;
  };
  if (std::ranges::none_of(resources_, holds_it)) {
    primary_context(default_device_);
  }

  const cuda::RelaxedCapture relaxed(driver_);
  for (std::size_t i = 0; i < devices_.size(); ++i) {
    if (holds_it(resources_[i])) {
      driver_.check(driver_.primary_retain(&context, devices_[i].handle),
                    "restart the GPU's primary context");
      driver_.primary_release(devices_[i].handle);
    }
  }
}

/// kiln has a pool of its own, because the GPU's default pool gives its memory back at every synchronisation,
/// and only the host should change that setting.
CUmemoryPool Gpus::scratch_pool(const Device& device) {
  return resources_[static_cast<std::size_t>(device.ordinal)].scratch_pool.get([&] {
    CUmemPoolProps properties{};
    properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    properties.location.id = device.ordinal;

    const cuda::RelaxedCapture relaxed(driver_);
    CUmemoryPool pool = nullptr;
    cuuint64_t keep = std::numeric_limits<cuuint64_t>::max();
    driver_.check(driver_.pool_create(&pool, &properties), "create a pool for scratch memory");
    driver_.pool_set_attribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep);
    return pool;
  });
}

const Gpus::KnownContext& Gpus::current_context(ContextId id) {
  if (const KnownContext* const known =
          known_contexts_.find([&](const KnownContext& it) { return it.id == id; })) {
    return *known;
  }

  CUdevice handle = 0;
  driver_.check(driver_.context_get_device(&handle), "find the context's GPU");
  const auto device = std::ranges::find(devices_, handle, &Device::handle);
  if (device == devices_.end()) {
    fail(ErrorCode::no_device, "the stream's context is on device {}, which the driver does not list",
         handle);
  }
  return known_contexts_.add({id, &*device});
}

ContextScope::ContextScope(Gpus& gpus, StreamRef stream) : gpus_(gpus), stream_(stream.handle()) {
  const cuda::Driver& driver = gpus.driver();
  CUcontext current = nullptr;
  driver.check(driver.context_get_current(&current), "query the current context");

  if (!is_default_stream(stream_)) {
    driver.check(driver.stream_get_context(stream_, &context_), "find the stream's context");
  } else if (stream.device() || current == nullptr) {
    context_ = gpus.primary_context(stream.device().value_or(gpus.default_device_));
  } else {
    context_ = current;
  }

  CUresult result = driver.context_get_id(context_, &id_);
  if (result != CUDA_SUCCESS && is_default_stream(stream_)) {
    gpus.revive_primary_context(context_);
    result = driver.context_get_id(context_, &id_);
  }
  driver.check(result, "use the stream's context");

  enter(current);
}

ContextScope::ContextScope(Gpus& gpus, CUcontext context) : gpus_(gpus), stream_(nullptr), context_(context) {
  driver().check(driver().context_get_id(context_, &id_), "use a context");
  enter(nullptr);
}

void ContextScope::enter(CUcontext current) {
  if (context_ != current) {
    driver().check(driver().context_push(context_), "switch to the stream's context");
    pushed_ = true;
  }
}

void ContextScope::copy(void* destination, const void* source, std::size_t bytes) const {
  if (destination == nullptr || source == nullptr) {
    fail(ErrorCode::invalid_argument, "cannot copy {} bytes: the {} is null", bytes,
         source == nullptr ? "source" : "destination");
  }
  const cuda::RelaxedCapture relaxed(driver());  // A copy with pageable memory may wait.
  driver().check(
      driver().memory_copy(cuda::device_address(destination), cuda::device_address(source), bytes, stream_),
      "copy memory");
}

void ContextScope::reserve_scratch(std::size_t bytes) const {
  // A stream of its own neither waits for the host's work nor disturbs a capture.
  const cuda::RelaxedCapture relaxed(driver());
  CUstream stream = nullptr;
  driver().check(driver().stream_create(&stream, CU_STREAM_NON_BLOCKING), "reserve scratch memory");
  const std::unique_ptr<CUstream_st, PFN_cuStreamDestroy_v4000> owner(stream, driver().stream_destroy);

  release_for(stream, allocate_for(stream, bytes));
  driver().stream_synchronize(stream);
}

void ContextScope::synchronize() const {
  const cuda::RelaxedCapture relaxed(driver());
  driver().check(driver().stream_synchronize(stream_), "wait for a stream");
}

bool ContextScope::is_capturing() const {
  // The query fails for the legacy stream while a blocking stream is being captured.
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = driver().stream_is_capturing(stream_, &status);
  if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) {
    return true;
  }
  driver().check(result, "query a stream");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

bool ContextScope::is_blocking() const {
  unsigned flags = 0;
  driver().check(driver().stream_get_flags(stream_, &flags), "query a stream");
  return (flags & CU_STREAM_NON_BLOCKING) == 0;
}

void* ContextScope::allocate_in_order(std::size_t bytes) const {
  if (!device().has_memory_pools && is_capturing()) {
    fail(ErrorCode::invalid_argument,
         "cannot allocate scratch memory during graph capture, because GPU {} has no memory pools. Give the "
         "operation a workspace",
         device().ordinal);
  }
  const cuda::RelaxedCapture relaxed(driver());
  return reinterpret_cast<void*>(allocate_for(stream_, bytes));
}

void ContextScope::release_in_order(void* data) const noexcept {
  const cuda::RelaxedCapture relaxed(driver());
  release_for(stream_, cuda::device_address(data));
}

CUdeviceptr ContextScope::allocate_for(CUstream stream, std::size_t bytes) const {
  if (!device().has_memory_pools) {
    return gpus_.blocks_.allocate(bytes, stream);
  }
  CUdeviceptr address = 0;
  driver().check(driver().pool_allocate(&address, bytes, scratch_pool(), stream), "allocate scratch memory");
  return address;
}

// NOLINTNEXTLINE(bugprone-exception-escape): the allocation has found the device already
void ContextScope::release_for(CUstream stream, CUdeviceptr address) const noexcept {
  if (device().has_memory_pools) {
    driver().pool_release(address, stream);
  } else {
    gpus_.blocks_.release(address, stream);
  }
}

ContextScope::~ContextScope() {
  if (pushed_) {
    CUcontext popped = nullptr;
    driver().context_pop(&popped);
  }
}

}  // namespace kiln::detail
