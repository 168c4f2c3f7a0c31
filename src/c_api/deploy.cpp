// The C interface to manifests, warming and preloading.
#include <cmath>
#include <tuple>

#include <kiln/preload.hpp>
#include <kiln/warm.hpp>

#include "c_api/boundary.hpp"
#include "deploy/preload.hpp"
#include "platform/paths.hpp"
#include "platform/shared_library.hpp"

struct kiln_manifest : kiln::Manifest {};
struct kiln_preload : kiln::Preload {};

namespace kiln::c_api {
namespace {

Manifest manifest_of(const kiln_source& source) {
  if (source.text == nullptr) {
    return Manifest::file(path_of(&required(source.path, "the path of a manifest without text")));
  }
  return source.path != nullptr ? Manifest::text(source.text, path_of(source.path))
                                : Manifest::text(source.text);
}

WarmOptions warm_options_of(const kiln_warm_options& given) {
  WarmOptions options{.check_only = given.check_only != 0,
                      .ptx = given.ptx != 0,
                      .push = given.push != 0,
                      .remote = given.remote != 0};
  options.arch = given.arch != nullptr ? given.arch : options.arch;
  options.driver = given.driver != nullptr ? given.driver : options.driver;
  if (given.on_result != nullptr) {
    options.on_progress = [given](const WarmResult& it, const WarmProgress& progress) {
      const kiln_warm_result result{
          sizeof result, it.name.c_str(), it.target.c_str(), it.error.c_str(), static_cast<int>(it.outcome),
          progress.done, progress.total};
      given.on_result(given.context, &result);
    };
  }
  return options;
}

/// Fills `counts` unless it is null, and then throws the first failure of the report.
void finish_warming(const WarmReport& report, kiln_warm_report* counts) {
  if (counts != nullptr) {
    using enum WarmOutcome;
    write_struct(*counts, {0, report.count(compiled), report.count(cached), report.count(missing),
                           report.count(failed), report.fetched(), report.pushed()});
  }
  for (const WarmResult& result : report.results) {
    if (result.outcome == WarmOutcome::failed) {
      std::rethrow_exception(result.exception);
    }
  }
}

PreloadOptions preload_options_of(const kiln_preload_options& given) {
  const std::span devices = array_of(given.devices, given.device_count, "devices");
  PreloadOptions options{.devices = {devices.begin(), devices.end()}};
  for (void* const context : array_of(given.contexts, given.context_count, "contexts")) {
    options.contexts.push_back(static_cast<CUctx_st*>(context));
  }
  return options;
}

}  // namespace
}  // namespace kiln::c_api

using namespace kiln::c_api;

kiln_error* kiln_manifest_create(kiln_source source, kiln_manifest** manifest) {
  return produce(manifest, [&] { return new kiln_manifest{manifest_of(source)}; });
}

void kiln_manifest_destroy(kiln_manifest* manifest) {
  delete manifest;
}

kiln_error* kiln_warm(kiln_runtime* runtime, const kiln_manifest* manifest, const kiln_warm_options* options,
                      kiln_warm_report* report) {
  return guarded([&] {
    kiln::Runtime& owner = required(runtime, "runtime");
    const kiln::WarmOptions chosen = warm_options_of(read_struct(options));
    finish_warming(manifest != nullptr ? warm(owner, *manifest, chosen) : warm(owner, chosen), report);
  });
}

kiln_error* kiln_warm_program(const kiln_program* program, const char* const* kernels,
                              const kiln_warm_options* options, kiln_warm_report* report) {
  return guarded([&] {
    finish_warming(
        warm(required(program, "program"), strings_of(kernels), warm_options_of(read_struct(options))),
        report);
  });
}

kiln_error* kiln_preload_create(kiln_runtime* runtime, const kiln_manifest* manifest,
                                const kiln_preload_options* options, kiln_preload** preload) {
  return produce(preload, [&, caller = KILN_RETURN_ADDRESS()] {
    return new kiln_preload{kiln::deploy::preload_for(caller, required(runtime, "runtime"),
                                                      required(manifest, "manifest"),
                                                      preload_options_of(read_struct(options)))};
  });
}

void kiln_preload_destroy(kiln_preload* preload) {
  delete preload;
}

kiln_error* kiln_preload_wait(const kiln_preload* preload, double seconds, kiln_preload_progress* progress) {
  return guarded([&] {
    std::ignore = required(preload, "preload")
                      .wait_for(std::chrono::duration<double>(seconds < 0 ? HUGE_VAL : seconds));
    const kiln::PreloadProgress now = preload->progress();
    if (progress != nullptr) {
      write_struct(*progress, {0, now.done, now.total, now.failed, now.is_finished ? 1 : 0});
    }
    if (now.is_finished) {
      preload->wait();
    }
  });
}

kiln_error* kiln_preload_cancel(const kiln_preload* preload) {
  return guarded([&] { required(preload, "preload").cancel(); });
}
