#pragma once

#include <filesystem>
#include <optional>

#include <kiln/runtime.hpp>

namespace kiln::detail {

/// A runtime's options, completed from the environment and checked.
struct Settings {
  std::optional<std::filesystem::path> cache_dir;  ///< absolute
  std::optional<std::filesystem::path> nvrtc;      ///< absolute, or "none"
  bool check;
  LogLevel log_level;
  int device;
  int compile_jobs;
  ScratchAllocator scratch_allocator;
};

Settings resolve_settings(const RuntimeOptions& options);

}  // namespace kiln::detail
