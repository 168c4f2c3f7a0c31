#include "runtime/settings.hpp"

#include "core/fail.hpp"
#include "core/logger.hpp"
#include "core/text.hpp"
#include "platform/environment.hpp"
#include "platform/files.hpp"

namespace kiln::detail {
namespace {

namespace fs = std::filesystem;

std::optional<fs::path> path_setting(const std::optional<fs::path>& option, const char* variable) {
  if (option && !option->empty()) {
    return option;
  }
  return platform::variable(variable);
}

bool check_from_environment() {
  const std::string text = platform::variable("KILN_CHECK").value_or("0");
  const std::string value = to_lower(text);
  if (value == "1" || value == "on" || value == "true" || value == "yes") {
    return true;
  }
  if (value != "0" && value != "off" && value != "false" && value != "no") {
    fail(ErrorCode::invalid_argument, "KILN_CHECK is '{}', but must be 1 or 0", text);
  }
  return false;
}

LogLevel log_level_from_environment() {
  const std::string text = platform::variable("KILN_LOG").value_or("warn");
  const auto level = parse_log_level(text);
  if (!level) {
    fail(ErrorCode::invalid_argument, "KILN_LOG is '{}', but must be error, warn, info or debug", text);
  }
  return *level;
}

}  // namespace

Settings resolve_settings(const RuntimeOptions& options) {
  if (options.device < 0) {
    fail(ErrorCode::invalid_argument, "RuntimeOptions::device is {}, but must not be negative",
         options.device);
  }
  if (options.compile_jobs < 0) {
    fail(ErrorCode::invalid_argument, "RuntimeOptions::compile_jobs is {}, but must not be negative",
         options.compile_jobs);
  }

  if (static_cast<bool>(options.scratch_allocator.allocate) !=
      static_cast<bool>(options.scratch_allocator.release)) {
    fail(ErrorCode::invalid_argument,
         "RuntimeOptions::scratch_allocator needs both allocate and release, but has only one");
  }

  Settings settings{
      .cache_dir = path_setting(options.cache_dir, "KILN_CACHE_DIR"),
      .nvrtc = path_setting(options.nvrtc, "KILN_NVRTC"),
      .check = options.check ? *options.check : check_from_environment(),
      .log_level = options.log_level ? *options.log_level : log_level_from_environment(),
      .device = options.device,
      .compile_jobs = options.compile_jobs > 0 ? options.compile_jobs : platform::usable_cores(),
      .scratch_allocator = options.scratch_allocator,
  };
  if (settings.cache_dir) {
    settings.cache_dir = platform::pin_path(*settings.cache_dir);
  }
  if (settings.nvrtc && *settings.nvrtc != "none") {
    settings.nvrtc = platform::pin_path(*settings.nvrtc);
  }
  return settings;
}

}  // namespace kiln::detail
