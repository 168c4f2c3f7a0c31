/// @file
/// Filling the cache ahead of time. With named architectures this needs no GPU and never opens the driver.
#pragma once

#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <kiln/binary.hpp>
#include <kiln/export.hpp>
#include <kiln/manifest.hpp>
#include <kiln/program.hpp>
#include <kiln/runtime.hpp>

namespace kiln {

/// What warming did for one binary.
enum class WarmOutcome {
  compiled,  ///< the binary is in the cache now
  cached,    ///< the binary was in the cache already, or was fetched from the remote cache
  missing,   ///< the binary is not cached, and WarmOptions::check_only or a shutdown forbade compiling
  failed,    ///< WarmResult::error says why
};

/// The outcome for one binary and one target.
struct WarmResult {
  std::string name;    ///< the source and the kernels asked of it, or an operation and its problem
  std::string target;  ///< such as "sm_90a"
  WarmOutcome outcome = WarmOutcome::failed;
  std::shared_ptr<const Binary> binary;  ///< if compiled or cached
  std::vector<KernelInfo> kernels;       ///< those of the binary's kernels that were asked for
  std::string error;                     ///< if failed, the message
  std::exception_ptr exception;          ///< if failed, the Error itself
  bool is_fetched = false;               ///< the remote cache's server has just sent it
  bool is_pushed = false;                ///< that server has just taken it
};

/// The progress of warming, counted in binaries.
struct WarmProgress {
  std::size_t done = 0;
  std::size_t total = 0;
};

/// The targets to warm for, and how.
struct WarmOptions {
  /// The architectures, separated by commas, semicolons or spaces: "sm_90", "90", "9.0", "9.0a", "sm_100f",
  /// "compute_90", "8.6+PTX", "native" or "all". An architecture without a suffix means the target that such
  /// a GPU will ask for.
  std::string arch = "native";

  /// The driver that will load the binaries, named by the CUDA version that it supports ("12.4") or by its
  /// own version ("550.54.15"). Binaries that this driver could not load are refused. By default there is no
  /// such check.
  std::string driver = {};

  /// Compiles nothing, and only reports what a launch would miss. This needs no NVRTC. Warming otherwise
  /// ignores prebuilt directories. But if there are any, this check looks only in them, because a deployment
  /// will not have the writable cache.
  bool check_only = false;

  /// Makes PTX for each architecture instead of a cubin.
  bool ptx = false;

  /// kiln calls this after each binary, one call at a time, on any thread.
  std::function<void(const WarmResult& result, const WarmProgress& progress)> on_progress = {};

  /// Also signs each binary and uploads it to the remote cache. One that does not arrive has failed.
  bool push = false;

  /// With `check_only`, looks only on the remote cache's server.
  bool remote = false;
};

/// The outcomes for all binaries of a call to `warm`.
struct KILN_API WarmReport {
  std::vector<WarmResult> results;  ///< in an order that does not depend on timing

  /// Returns the number of results with this outcome.
  [[nodiscard]] std::size_t count(WarmOutcome outcome) const noexcept;

  /// Returns the number of results that were fetched from the remote cache.
  [[nodiscard]] std::size_t fetched() const noexcept;

  /// Returns the number of results that were pushed to the remote cache.
  [[nodiscard]] std::size_t pushed() const noexcept;

  /// Returns whether every binary is in the cache.
  [[nodiscard]] bool complete() const noexcept;
};

/// Warms common shapes of every operation. A binary that fails is reported, and the rest go on. An unknown
/// architecture or a missing compiler throws before any work starts.
KILN_API WarmReport warm(Runtime& runtime, const WarmOptions& options = {});

/// Warms all that a manifest lists, and reports failures in the same way.
KILN_API WarmReport warm(Runtime& runtime, const Manifest& manifest, const WarmOptions& options = {});

/// Warms the named kernels of a program or, if none is named, all that are not templates.
KILN_API WarmReport warm(const Program& program, const std::vector<std::string>& kernels = {},
                         const WarmOptions& options = {});

}  // namespace kiln
