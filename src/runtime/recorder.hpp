#pragma once

#include <filesystem>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "core/logger.hpp"
#include "runtime/purpose.hpp"

namespace kiln::detail {

/// Adds what a process uses to the manifest that KILN_RECORD names. Thread-safe.
class Recorder {
 public:
  Recorder(std::optional<std::filesystem::path> file, Logger& logger)
      : file_(std::move(file)), logger_(logger) {}

  /// When it returns, the entry is on disk. If that fails, it warns once and the caller goes on.
  void record(const Purpose& purpose);

 private:
  void read_known(const std::filesystem::path& file);
  void warn(const Error& error);

  std::optional<std::filesystem::path> file_;
  Logger& logger_;

  std::mutex mutex_;             // guards what follows
  std::set<std::string> known_;  // each operation's entry, and each program's with one kernel
  bool has_read_ = false;
  bool has_warned_ = false;
};

}  // namespace kiln::detail
