// The C interface to the runtime, its GPUs, streams and memory.
#include <functional>
#include <iterator>
#include <optional>

#include <kiln/memory.hpp>
#include <kiln/ops/define/call.hpp>

#include "c_api/boundary.hpp"
#include "platform/paths.hpp"

struct kiln_stream : kiln::Stream {};
struct kiln_buffer : kiln::detail::Allocation {};

namespace kiln::c_api {
namespace {

std::optional<std::filesystem::path> optional_path(const char* text) {
  return text != nullptr ? std::optional(path_of(text)) : std::nullopt;
}

/// Reads an option that is 0 if it is not given, or else a number up to `most`, or `KILN_OFF` for 0.
template <class T>
std::optional<T> optional_amount(std::int64_t value, std::string_view name, std::int64_t most = INT64_MAX) {
  if (value < KILN_OFF || value > most) {
    fail(ErrorCode::invalid_argument, "the option {} is {}, which is out of its range", name, value);
  }
  return value != 0 ? std::optional(static_cast<T>(std::max<std::int64_t>(value, 0))) : std::nullopt;
}

/// Reads an option that counts the enumerators of `Enum` from 1, so that 0 can mean that it is not given.
template <class Enum>
std::optional<Enum> optional_choice(std::int32_t value, std::string_view name, std::int32_t last) {
  if (value < 0 || value > last) {
    fail(ErrorCode::invalid_argument, "the option {} is {}, but must be from 0 to {}", name, value, last);
  }
  return value != 0 ? std::optional(static_cast<Enum>(value - 1)) : std::nullopt;
}

void set_callbacks(RuntimeOptions& options, const kiln_runtime_options& given) {
  if (given.log != nullptr) {
    options.log_sink = [given](LogLevel level, std::string_view message) {
      given.log(given.log_context, static_cast<int>(level) + 1, std::string(message).c_str());
    };
  }
  if (given.allocate_scratch != nullptr) {
    options.scratch_allocator.allocate = std::bind_front(given.allocate_scratch, given.scratch_context);
  }
  if (given.release_scratch != nullptr) {
    options.scratch_allocator.release = std::bind_front(given.release_scratch, given.scratch_context);
  }
  if (given.keep_waiting != nullptr) {
    options.keep_waiting = [given] { return given.keep_waiting(given.wait_context) != 0; };
  }
}

RemoteOptions remote_options_of(const kiln_runtime_options& given) {
  const auto text = [](const char* it) {
    return it != nullptr ? std::optional<std::string>(it) : std::nullopt;
  };
  const auto time = [](double seconds) {
    return seconds != 0 ? std::optional(std::chrono::duration<double>(std::max(seconds, 0.0))) : std::nullopt;
  };
  return {text(given.remote),
          text(given.remote_keys),
          optional_path(given.remote_signing_key),
          optional_path(given.remote_token_file),
          optional_path(given.remote_ca),
          time(given.remote_wait_seconds),
          time(given.remote_timeout_seconds)};
}

RuntimeOptions runtime_options_of(const kiln_runtime_options& given) {
  using Seconds = std::chrono::duration<double>;
  RuntimeOptions options{
      .cache_dir = optional_path(given.cache_dir),
      .cache_max_size = optional_amount<std::uint64_t>(given.cache_max_size, "cache_max_size"),
      .on_miss = optional_choice<OnMiss>(given.on_miss, "on_miss", KILN_ON_MISS_ERROR),
      .record = optional_path(given.record),
      .nvrtc = optional_path(given.nvrtc),
      .cublaslt = optional_path(given.cublaslt),
      .nccl = optional_path(given.nccl),
      .check = optional_amount<bool>(given.check, "check", KILN_ON),
      .log_level = optional_choice<LogLevel>(given.log_level, "log_level", KILN_LOG_DEBUG),
      .device = given.device,
      .compile_jobs = static_cast<int>(std::clamp<std::int64_t>(given.compile_jobs, INT32_MIN, INT32_MAX)),
      .remote = remote_options_of(given),
  };
  set_callbacks(options, given);

  if (given.prebuilt != nullptr) {
    std::ranges::transform(strings_of(given.prebuilt), std::back_inserter(options.prebuilt.emplace()),
                           path_of);
  }
  if (given.lock_wait_seconds != 0) {
    options.lock_wait = Seconds(std::max(0.0, given.lock_wait_seconds));
  }
  if (given.worker != nullptr) {
    Isolation& isolation = options.isolation.emplace(Isolation{path_of(given.worker)});
    isolation.time_limit =
        given.worker_time_limit != 0 ? Seconds(given.worker_time_limit) : isolation.time_limit;
    isolation.memory_limit = optional_amount<std::uint64_t>(given.worker_memory_limit, "worker_memory_limit")
                                 .value_or(isolation.memory_limit);
  }
  return options;
}

}  // namespace
}  // namespace kiln::c_api

using namespace kiln::c_api;

const char* kiln_version() {
  return KILN_VERSION;
}

kiln_error* kiln_runtime_create(const kiln_runtime_options* options, kiln_runtime** runtime) {
  return produce(runtime, [&] { return new kiln_runtime(runtime_options_of(read_struct(options))); });
}

void kiln_runtime_destroy(kiln_runtime* runtime) {
  delete runtime;
}

kiln_error* kiln_runtime_shutdown(kiln_runtime* runtime) {
  return guarded([&] { required(runtime, "runtime").shutdown(); });
}

kiln_error* kiln_runtime_counters(const kiln_runtime* runtime, kiln_counters* counters) {
  return guarded([&] {
    const kiln::RuntimeCounters now = required(runtime, "runtime").counters();
    write_struct(required(counters, "counters"),
                 {0, now.memory_hits, now.disk_hits, now.compiles, now.compile_time.count(), now.remote_hits,
                  now.remote_misses, now.remote_rejections, now.remote_faults});
  });
}

kiln_error* kiln_device_count(kiln_runtime* runtime, int32_t* count) {
  return produce(count, [&] { return static_cast<int32_t>(required(runtime, "runtime").devices().size()); });
}

kiln_error* kiln_device_describe(kiln_runtime* runtime, int32_t device, kiln_device_info* info) {
  return guarded([&] {
    const std::vector<kiln::DeviceInfo> gpus = required(runtime, "runtime").devices();
    if (static_cast<size_t>(device) >= gpus.size()) {
      kiln::fail(kiln::ErrorCode::no_device, "there is no GPU {}: the driver shows {}, numbered from 0",
                 device, gpus.size());
    }

    const kiln::DeviceInfo& gpu = gpus[device];
    kiln_device_info known{
        0, {}, gpu.capability_major, gpu.capability_minor, gpu.multiprocessors, gpu.memory_bytes};
    gpu.name.copy(known.name, sizeof known.name - 1);
    write_struct(required(info, "info"), known);
  });
}

kiln_error* kiln_stream_create(kiln_runtime* runtime, int32_t device, kiln_stream** stream) {
  const std::optional<int> gpu = device != -1 ? std::optional(device) : std::nullopt;
  return produce(stream, [&] { return new kiln_stream{kiln::Stream(required(runtime, "runtime"), gpu)}; });
}

void kiln_stream_destroy(kiln_stream* stream) {
  delete stream;
}

kiln_stream_ref kiln_stream_get(const kiln_stream* stream) {
  return {stream != nullptr ? stream->handle() : nullptr, 0, 0};
}

kiln_error* kiln_synchronize(kiln_runtime* runtime, kiln_stream_ref stream) {
  return guarded([&] { required(runtime, "runtime").synchronize(stream_of(stream)); });
}

kiln_error* kiln_is_capturing(kiln_runtime* runtime, kiln_stream_ref stream, int32_t* is_capturing) {
  return produce(is_capturing, [&] {
    const kiln::ops::Call call(required(runtime, "runtime"), stream_of(stream), "kiln_is_capturing");
    return call.is_capturing() ? 1 : 0;
  });
}

kiln_error* kiln_buffer_create(kiln_runtime* runtime, size_t bytes, kiln_stream_ref stream,
                               kiln_buffer** buffer) {
  return produce(
      buffer, [&] { return new kiln_buffer{{required(runtime, "runtime"), bytes, 1, stream_of(stream)}}; });
}

void kiln_buffer_destroy(kiln_buffer* buffer) {
  delete buffer;
}

void* kiln_buffer_data(const kiln_buffer* buffer) {
  return buffer != nullptr ? buffer->data() : nullptr;
}

kiln_error* kiln_copy(kiln_runtime* runtime, void* destination, const void* source, size_t bytes,
                      kiln_stream_ref stream) {
  return guarded(
      [&] { kiln::copy(required(runtime, "runtime"), destination, source, bytes, stream_of(stream)); });
}

kiln_error* kiln_zero(kiln_runtime* runtime, void* destination, size_t bytes, kiln_stream_ref stream) {
  return guarded([&] { kiln::zero(required(runtime, "runtime"), destination, bytes, stream_of(stream)); });
}
