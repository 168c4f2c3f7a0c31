#include "deploy.hpp"

#include <atomic>
#include <chrono>
#include <future>
#include <vector>

#include "kernels.hpp"
#include "runtime.hpp"

namespace kiln::python {
namespace {

struct Progress {
  std::atomic<std::size_t> done = 0;
  std::atomic<std::size_t> total = 0;

  static void note(void* self, const kiln_warm_result* result) {
    static_cast<Progress*>(self)->total = result->total;
    static_cast<Progress*>(self)->done = result->done;
  }
};

Owned<kiln_manifest> manifest_in(const Keywords& given) {
  const kiln_source source{given.text("manifest"), nullptr};
  return create_in_kiln(kiln_manifest_destroy, [&](kiln_manifest** it) {
    return source.path != nullptr ? kiln_manifest_create(source, it) : nullptr;
  });
}

/// Runs `work` on another thread, so that this one is free to call `report`, in which Python sees a Ctrl-C.
template <class Work, class Report>
kiln_error* watch(kiln_runtime* runtime, Work work, Report report) {
  std::future<kiln_error*> outcome = std::async(std::launch::async, work);
  while (outcome.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) {
    if (!call_back(report)) {
      kiln_error_destroy(kiln_runtime_shutdown(runtime));
      break;
    }
  }
  kiln_error* const error = outcome.get();
  call_back(report);
  return error;
}

}  // namespace

Object warm(Keywords& given) {
  kiln_runtime* const runtime = given.handle<Runtime>("runtime").get();
  const kiln_program* const program =
      given.object("program") != Py_None ? given.handle<Program>("program").program.get() : nullptr;
  const char* const* const kernels = given.texts("kernels");
  const Owned<kiln_manifest> manifest = manifest_in(given);

  Progress progress;
  const kiln_warm_options options{.struct_size = sizeof options,
                                  .arch = given.text("arch"),
                                  .driver = given.text("driver"),
                                  .check_only = given.small_integer("check_only"),
                                  .ptx = given.small_integer("ptx"),
                                  .on_result = Progress::note,
                                  .context = &progress,
                                  .push = given.small_integer("push"),
                                  .remote = given.small_integer("remote")};
  auto counts = sized<kiln_warm_report>();
  const auto work = [&] {
    return program != nullptr ? kiln_warm_program(program, kernels, &options, &counts)
                              : kiln_warm(runtime, manifest.get(), &options, &counts);
  };
  const auto report = [&] {
    deliver_messages();
    call(given.object("on_progress"), Object(PyLong_FromSize_t(progress.done)),
         Object(PyLong_FromSize_t(progress.total)));
  };

  call_kiln([&] { return watch(runtime, work, report); });
  return build("(KKKKK)", counts.compiled, counts.cached, counts.missing, counts.fetched, counts.pushed);
}

Object start_preload(Keywords& given) {
  kiln_runtime* const runtime = given.handle<Runtime>("runtime").get();
  const Owned<kiln_manifest> manifest = manifest_in(given);
  const Items ordinals(given.object("devices"));
  std::vector<std::int32_t> devices(ordinals.size());
  for (std::size_t i = 0; i < devices.size(); ++i) {
    converted(PyArg_Parse(ordinals[i], "i", &devices[i]) - 1);
  }

  const kiln_preload_options options{sizeof options, devices.data(), devices.size(), nullptr, 0};
  return handle_for(
      std::make_unique<Owned<kiln_preload>>(create_in_kiln(kiln_preload_destroy, [&](kiln_preload** it) {
        return kiln_preload_create(runtime, manifest.get(), &options, it);
      })));
}

Object wait_for_preload(Keywords& given) {
  const kiln_preload* const preload = given.handle<Owned<kiln_preload>>("preload").get();
  const double seconds = given.real("seconds");
  auto now = sized<kiln_preload_progress>();
  call_kiln([&] { return kiln_preload_wait(preload, seconds, &now); });
  return build("(KKN)", now.done, now.total, PyBool_FromLong(now.is_finished != 0 ? 1 : 0));
}

Object cancel_preload(Keywords& given) {
  const kiln_preload* const preload = given.handle<Owned<kiln_preload>>("preload").get();
  call_kiln([&] { return kiln_preload_cancel(preload); });
  return Object::none();
}

}  // namespace kiln::python
