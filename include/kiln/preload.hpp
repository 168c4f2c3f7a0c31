/// @file
/// Loading kernels in the background, so that a service starts at once and no request waits for a kernel
/// later.
#pragma once

#include <chrono>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <kiln/export.hpp>
#include <kiln/manifest.hpp>
#include <kiln/runtime.hpp>

struct CUctx_st;  // what CUcontext points to

namespace kiln {

namespace deploy {
class PreloadStatus;
}

/// The outcome for one binary, or for a device or context that cannot be used.
struct PreloadResult {
  std::string name;
  std::string error = {};  ///< empty if the binary was loaded
  std::exception_ptr exception = {};
};

/// The progress of a preload, counted in binaries. Each kind of GPU has its own binaries.
struct PreloadProgress {
  std::size_t done = 0;   ///< failures included
  std::size_t total = 0;  ///< 0 until the GPUs are known
  std::size_t failed = 0;
  bool is_finished = false;
};

/// Where to load the kernels. With neither devices nor contexts, they are loaded on RuntimeOptions::device.
struct PreloadOptions {
  /// The GPUs whose primary contexts get the kernels.
  std::vector<int> devices = {};

  /// Contexts that get the kernels. They must live until the preload is finished.
  std::vector<CUctx_st*> contexts = {};

  /// kiln calls this after each result, one call at a time, on another thread. It must not throw, wait for
  /// the preload, or end the runtime or the process. Without this callback, failures go to the log. The last
  /// call has `done` equal to `total`, but comes before `is_finished` is set.
  std::function<void(const PreloadResult& result, const PreloadProgress& progress)> on_progress = {};
};

/// A handle to a preload that is under way. It is thread-safe.
class KILN_API Preload {
 public:
  Preload(Preload&& other) noexcept;
  Preload& operator=(Preload&& other) noexcept;

  /// Stops the calls of `on_progress`. The loading goes on until it finishes, or the runtime or the process
  /// ends.
  ~Preload();

  /// Returns how far the preload has got.
  [[nodiscard]] PreloadProgress progress() const;

  /// Returns the failures so far.
  [[nodiscard]] std::vector<PreloadResult> failures() const;

  /// Waits until the preload is finished, and then throws its first failure, if there was one.
  void wait() const;

  /// Waits for at most `time`, and returns whether the preload has finished.
  [[nodiscard]] bool wait_for(std::chrono::duration<double> time) const;

  /// Skips all work that has not started, and counts it as failed. It does not wait.
  void cancel() const;

 private:
  friend struct detail::Access;

  explicit Preload(std::shared_ptr<deploy::PreloadStatus> status);

  [[nodiscard]] deploy::PreloadStatus& status() const;

  std::shared_ptr<deploy::PreloadStatus> status_;
};

/// Starts to load every kernel of the manifest in the background, and returns at once. Cached kernels come
/// first. The others follow, as far as RuntimeOptions::on_miss allows. A launch in the meantime gets its
/// kernel without queueing behind the preload.
KILN_API Preload preload(Runtime& runtime, const Manifest& manifest, PreloadOptions options = {});

}  // namespace kiln
