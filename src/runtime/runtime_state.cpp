#include "runtime/runtime_state.hpp"

#include "cuda/nvrtc_search.hpp"

namespace kiln::detail {

RuntimeState::RuntimeState(const RuntimeOptions& options)
    : settings_(resolve_settings(options)),
      logger_(settings_.log_level, options.log_sink),
      binaries_(settings_, logger_) {}

compile::Compiler& RuntimeState::compiler(std::optional<cuda::Version> driver) {
  const std::scoped_lock lock(compilers_mutex_);
  if (const auto known = compilers_.find(driver); known != compilers_.end()) {
    return known->second;
  }

  const cuda::NvrtcFiles files = cuda::require_found(cuda::search_nvrtc(settings_.nvrtc, driver));
  logger_.write(LogLevel::info, "using NVRTC {} from {}", files.version.text(), files.library.string());
  return compilers_.try_emplace(driver, files).first->second;
}

}  // namespace kiln::detail
