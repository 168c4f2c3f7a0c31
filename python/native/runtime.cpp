#include "runtime.hpp"

#include <vector>

#include "arrays.hpp"

namespace kiln::python {

kiln_runtime* Runtime::start() {
  const Object dictionary = call(options_);
  Keywords given(dictionary);
  auto options = sized<kiln_runtime_options>();
  options.cache_dir = given.text("cache_dir");
  options.cache_max_size = given.integer("cache_max_size");
  options.prebuilt = given.texts("prebuilt");
  options.record = given.text("record");
  options.nvrtc = given.text("nvrtc");
  options.cublaslt = given.text("cublaslt");
  options.nccl = given.text("nccl");
  options.on_miss = given.small_integer("on_miss");
  options.check = given.small_integer("check");
  options.log_level = given.small_integer("log_level");
  options.compile_jobs = given.integer("compile_jobs");
  options.lock_wait_seconds = given.real("lock_wait");
  options.worker = given.text("worker");
  options.worker_time_limit = given.real("compile_time_limit");
  options.worker_memory_limit = given.integer("compile_memory_limit");
  options.remote = given.text("remote");
  options.remote_keys = given.text("remote_keys");
  options.remote_signing_key = given.text("remote_signing_key");
  options.remote_token_file = given.text("remote_token_file");
  options.remote_ca = given.text("remote_ca");
  options.remote_wait_seconds = given.real("remote_wait");
  options.remote_timeout_seconds = given.real("remote_timeout");
  options.log = queue_message;
  options.keep_waiting = keep_waiting;
  options.wait_context = this;

  auto made = create_in_kiln(kiln_runtime_destroy,
                             [&](kiln_runtime** it) { return kiln_runtime_create(&options, it); });
  if (!runtime_) {  // Another thread may have come first.
    runtime_ = std::move(made);
  }
  return runtime_.get();
}

std::int32_t Runtime::keep_waiting(void* self) {
  const auto ask = [&] { call(static_cast<Runtime*>(self)->on_wait_); };
  return !WithoutGil::is_active() || call_back(ask) ? 1 : 0;
}

Object make_runtime(Keywords& given) {
  return handle_for(std::make_unique<Runtime>(Object::borrow(given.object("options")),
                                              Object::borrow(given.object("on_wait"))));
}

Object has_started(Keywords& given) {
  return Object(PyBool_FromLong(given.handle<Runtime>("runtime").has_started() ? 1 : 0));
}

Object shut_down(Keywords& given) {
  kiln_runtime* const runtime = given.handle<Runtime>("runtime").get();
  call_kiln([&] { return kiln_runtime_shutdown(runtime); });
  return Object::none();
}

Object read_counters(Keywords& given) {
  kiln_runtime* const runtime = given.handle<Runtime>("runtime").get();
  auto now = sized<kiln_counters>();
  call_kiln([&] { return kiln_runtime_counters(runtime, &now); });
  return build("(KKKdKKKK)", now.memory_hits, now.disk_hits, now.compiles, now.compile_seconds,
               now.remote_hits, now.remote_misses, now.remote_rejections, now.remote_faults);
}

Object list_devices(Keywords& given) {
  kiln_runtime* const runtime = given.handle<Runtime>("runtime").get();
  std::int32_t count = 0;
  call_kiln([&] { return kiln_device_count(runtime, &count); });

  std::vector gpus(count, sized<kiln_device_info>());
  for (std::int32_t i = 0; i < count; ++i) {
    call_kiln([&] { return kiln_device_describe(runtime, i, &gpus[i]); });
  }
  return list_of(gpus, [](const kiln_device_info& it) {
    return build("(s(ii)LK)", it.name, it.capability_major, it.capability_minor, it.multiprocessors,
                 it.memory_bytes);
  });
}

Object synchronize(Keywords& given) {
  kiln_runtime* const runtime = given.handle<Runtime>("runtime").get();
  const kiln_stream_ref stream = ArrayReader(given.object("stream")).stream();
  call_kiln([&] { return kiln_synchronize(runtime, stream); });
  return Object::none();
}

}  // namespace kiln::python
