#include "runtime/runtime_state.hpp"

#include <kiln/error.hpp>

#include "cuda/nvrtc_search.hpp"
#include "platform/paths.hpp"

namespace kiln::detail {

RuntimeState::RuntimeState(const RuntimeOptions& options)
    : settings_(resolve_settings(options)),
      logger_(settings_.log_level, options.log_sink),
      recorder_(settings_.record, logger_),
      binaries_({settings_.cache_dir, settings_.cache_max_size, settings_.prebuilt, settings_.on_miss,
                 settings_.compile_jobs, settings_.isolation, settings_.lock_wait, options.keep_waiting,
                 settings_.remote},
                logger_, counters_) {}

compile::Compiler& RuntimeState::compiler(std::optional<cuda::Version> driver) {
  const std::scoped_lock lock(compilers_mutex_);
  if (const auto known = compilers_.find(driver); known != compilers_.end()) {
    return known->second;
  }

  // A failed search is remembered for a second, so that hundreds of cache hits in a row do not each repeat
  // it.
  const auto now = std::chrono::steady_clock::now();
  FailedSearch& failed = failed_searches_[driver];
  if (failed.error && now - failed.time < std::chrono::seconds(1)) {
    std::rethrow_exception(failed.error);
  }

  try {
    const cuda::NvrtcFiles files = cuda::require_found(cuda::search_nvrtc(settings_.nvrtc, driver));
    logger_.write(LogLevel::info, "using NVRTC {} from {}", files.version.text(), text_of(files.library));
    return compilers_.try_emplace(driver, files).first->second;
  } catch (const Error&) {
    failed = {std::current_exception(), now};
    throw;
  }
}

GpuTarget RuntimeState::gpu_target(cuda::Capability gpu, std::optional<cuda::Version> driver) {
  GpuTarget gpu_target{gpu, driver, compile::native_target(gpu)};
  gpu_target.takes_ptx = settings_.on_miss != OnMiss::error;
  try {
    compile::Compiler& found = compiler(driver);
    gpu_target.target = compile::choose_target(gpu, found.support(gpu), driver);
    gpu_target.compiler = &found;
  } catch (const Error&) {
    gpu_target.compiler_error = std::current_exception();
  }
  return gpu_target;
}

}  // namespace kiln::detail
