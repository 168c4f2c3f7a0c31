#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include <kiln/runtime.hpp>

#include "remote/settings.hpp"

namespace kiln::detail {

/// Holds a runtime's options, completed from the environment and checked.
struct Settings {
  std::optional<std::filesystem::path> cache_dir;  ///< absolute
  std::uint64_t cache_max_size;
  std::vector<std::filesystem::path> prebuilt;  ///< absolute
  OnMiss on_miss;
  std::optional<std::filesystem::path> record;    ///< absolute
  std::optional<std::filesystem::path> nvrtc;     ///< absolute, or "none"
  std::optional<std::filesystem::path> cublaslt;  ///< absolute, or "none"
  std::optional<std::filesystem::path> nccl;      ///< absolute, or "none"
  std::optional<std::filesystem::path> cufile;    ///< absolute, or "none"
  bool check;
  LogLevel log_level;
  int device;
  int compile_jobs;
  std::optional<Isolation> isolation;
  std::chrono::duration<double> lock_wait;
  ScratchAllocator scratch_allocator;
  remote::Settings remote;
};

Settings resolve_settings(const RuntimeOptions& options);

}  // namespace kiln::detail
