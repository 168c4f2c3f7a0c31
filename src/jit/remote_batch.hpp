#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "jit/remote_cache.hpp"

namespace kiln::detail {

using Transfers = std::vector<std::shared_ptr<remote::Transfer>>;

/// Starts the downloads of one binary under each of its names, the closest first. They go before those
/// of a batch.
Transfers start_downloads(RemoteCache& remote, const std::string& request, const GpuTarget& gpu_target);

/// The binaries that a warming or a preload needs for one kind of GPU. The first of them that misses has all
/// fetched: as one pack if the server has that, and else side by side. Apart from `add`, it is thread-safe.
class RemoteBatch {
 public:
  /// What the batch has for one binary.
  struct Prefetched {
    std::string_view packed = {};           ///< its object in the pack, which is not verified yet
    Transfers downloads = {};               ///< if they were started
    std::optional<remote::Answer> failure;  ///< why the server is asked no more
  };

  explicit RemoteBatch(const GpuTarget& gpu_target) : gpu_target_(gpu_target) {}

  /// `inputs` is called only after a miss. It may throw if the source cannot be read.
  void add(std::function<CompileInputs()> inputs) { members_.push_back(std::move(inputs)); }

  /// Starts what can be started. Returns the download of a pack while that is under way, and then null.
  std::shared_ptr<remote::Transfer> advance(RemoteCache& remote, Lookup lookup);

  /// Call this once `advance` has returned null.
  Prefetched take(const std::string& request);

  /// After a refusal, or a few faults in a row, the rest of the batch does not ask the server.
  void note(const remote::Answer& answer);

 private:
  void plan(RemoteCache& remote, Lookup lookup);
  void prefetch(RemoteCache& remote);
  void take_pack(RemoteCache& remote, const remote::Answer& answer);
  void note_locked(const remote::Answer& answer);

  const GpuTarget& gpu_target_;
  std::vector<std::function<CompileInputs()>> members_;

  Mutex mutex_;
  bool is_planned_ = false;
  std::vector<std::string> lacking_;     // the requests that are neither on disk nor being downloaded
  std::vector<std::string> pack_names_;  // those that are left to ask for, the next one last
  std::shared_ptr<remote::Transfer> pending_pack_;
  std::shared_ptr<remote::Transfer> pack_;
  std::map<std::string, std::string_view, std::less<>> packed_;  // views of `pack_`, by request
  std::map<std::string, Transfers> downloads_;
  int faults_ = 0;
  std::optional<remote::Answer> failure_;
};

}  // namespace kiln::detail
