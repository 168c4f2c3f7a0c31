// Loading kernels in the background, so that a service starts at once and no request waits for one later.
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

/// What became of one binary, or of a device or context that cannot be used.
struct PreloadResult {
  std::string name;
  std::string error = {};  ///< empty if it is resident
  std::exception_ptr exception = {};
};

/// In binaries, of which each kind of GPU has its own.
struct PreloadProgress {
  std::size_t done = 0;   ///< those that failed included
  std::size_t total = 0;  ///< 0 until the GPUs are known
  std::size_t failed = 0;
  bool is_finished = false;
};

/// With neither devices nor contexts, it is for `RuntimeOptions::device`.
struct PreloadOptions {
  /// These GPUs' primary contexts.
  std::vector<int> devices = {};

  /// They must live until the preload is finished.
  std::vector<CUctx_st*> contexts = {};

  /// Called after each result, one call at a time, on another thread. It must not throw, wait for the
  /// preload, or end the runtime or the process. Without it, failures go to the log. The last call has `done`
  /// equal to `total`, but comes before `is_finished`.
  std::function<void(const PreloadResult& result, const PreloadProgress& progress)> on_progress = {};
};

/// A preload that is under way. Thread-safe.
class KILN_API Preload {
 public:
  Preload(Preload&& other) noexcept;
  Preload& operator=(Preload&& other) noexcept;

  /// The loading goes on, but `on_progress` is called no more. It ends with the runtime or the process.
  ~Preload();

  [[nodiscard]] PreloadProgress progress() const;
  [[nodiscard]] std::vector<PreloadResult> failures() const;

  /// Waits until it is finished, and then throws its first failure, if it had any.
  void wait() const;

  /// Whether it finished within that time.
  [[nodiscard]] bool wait_for(std::chrono::duration<double> time) const;

  /// Leaves out all that has not been started, which counts as a failure. It does not wait.
  void cancel() const;

 private:
  friend KILN_API Preload preload(Runtime& runtime, const Manifest& manifest, PreloadOptions options);

  explicit Preload(std::shared_ptr<deploy::PreloadStatus> status);

  [[nodiscard]] deploy::PreloadStatus& status() const;

  std::shared_ptr<deploy::PreloadStatus> status_;
};

/// Returns at once, and makes every kernel of the manifest resident: first those that are cached, and then
/// the rest, as `RuntimeOptions::on_miss` allows. A launch meanwhile gets its own kernel without queueing.
KILN_API Preload preload(Runtime& runtime, const Manifest& manifest, PreloadOptions options = {});

}  // namespace kiln
