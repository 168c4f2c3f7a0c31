#include "platform/environment.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <thread>

#include <sched.h>
#include <sys/auxv.h>

namespace kiln::platform {

std::optional<std::string> variable(const char* name) {
  const char* const value = std::getenv(name);
  if (value == nullptr || *value == '\0') {
    return std::nullopt;
  }
  return value;
}

std::optional<std::filesystem::path> user_cache_directory() {
  // The XDG specification has relative paths ignored.
  if (const auto cache = variable("XDG_CACHE_HOME"); cache && cache->starts_with('/')) {
    return *cache;
  }
  if (const auto home = variable("HOME"); home && home->starts_with('/')) {
    return std::filesystem::path(*home) / ".cache";
  }
  return std::nullopt;
}

std::optional<std::filesystem::path> program_file() {
  std::error_code error;
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error) {
    return std::nullopt;
  }

  // Started as `ld.so PROGRAM`, the process is the loader's.
  const bool is_loader = getauxval(AT_BASE) == 0 && program.filename().string().starts_with("ld-");
  return is_loader ? std::filesystem::absolute(program_invocation_name, error) : program;
}

int usable_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) {
    return CPU_COUNT(&cores);
  }
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

}  // namespace kiln::platform
