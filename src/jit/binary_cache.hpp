// The one path from a request to a binary:
//
//     memory -> prebuilt directories -> writable cache -> objects fetched earlier -> lock and look again ->
//     remote cache -> compile -> validate -> publish
//
// If a source turns out to have changed during the lookup, the path starts again with the new key.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "core/mutex.hpp"
#include "device/loaded_binary.hpp"
#include "jit/compile_limiter.hpp"
#include "jit/disk_cache.hpp"
#include "jit/manifest_entry_source.hpp"
#include "jit/remote_lookup.hpp"
#include "jit/workers.hpp"

namespace kiln::detail {

struct CacheOptions {
  std::optional<std::filesystem::path> directory;  ///< of the writable cache, or the default
  std::uint64_t max_bytes;
  std::vector<std::filesystem::path> prebuilt;
  OnMiss on_miss;
  int compile_jobs;
  std::optional<Isolation> isolation;
  std::chrono::duration<double> lock_wait;
  std::function<bool()> keep_waiting = {};
  remote::Settings remote = {};
};

/// All that differs between a launch, a preload, warming and a check.
struct CachePolicy {
  enum class Miss {
    as_configured,  ///< compile, warn or throw, as `CacheOptions::on_miss` says
    compile,
    report,  ///< return no binary
  };

  Lookup lookup;
  Miss miss;
  bool skips_locked = false;  ///< return no binary while another process is compiling it
  bool must_publish = false;  ///< a fault of the writable cache is an error, and not a warning
  bool is_preload = false;    ///< the caller runs within `BinaryCache::preload_limiter`
  bool uses_remote = true;    ///< a remote cache has whole binaries, and no objects of a link
};

namespace policies {

inline constexpr CachePolicy launch{Lookup::everywhere, CachePolicy::Miss::as_configured};
inline constexpr CachePolicy preload{
    .lookup = Lookup::everywhere, .miss = CachePolicy::Miss::as_configured, .is_preload = true};
inline constexpr CachePolicy preload_if_cached{Lookup::everywhere, CachePolicy::Miss::report};
inline constexpr CachePolicy warm{
    .lookup = Lookup::writable, .miss = CachePolicy::Miss::compile, .must_publish = true};
inline constexpr CachePolicy check{Lookup::check, CachePolicy::Miss::report};
inline constexpr CachePolicy check_remote{Lookup::remote, CachePolicy::Miss::report};
inline constexpr CachePolicy push{
    .lookup = Lookup::signable, .miss = CachePolicy::Miss::compile, .must_publish = true};

}  // namespace policies

/// Throws if a binary is not what the caller meant. It is called before publishing, so that a wrong kernel
/// name or signature leaves the cache as it was. Its last call is always for the binary that is returned.
using Validator = std::function<void(const Binary&)>;

struct BinaryRequest {
  const CompileInputs& inputs;
  const GpuTarget& gpu_target;
  const ManifestEntrySource& entry_source;  ///< for explaining a miss
  CachePolicy policy;
  Validator validate;
  RemoteBatch* batch = nullptr;  ///< the binaries that are wanted along with this one

  [[nodiscard]] Wanted wanted() const { return {inputs, gpu_target, policy.lookup}; }
};

struct FoundBinary {
  enum class Origin {
    nowhere,
    memory,
    disk,
    fetched_earlier,  ///< on disk, as an object of a remote cache
    remote,
    compiler
  };

  Origin origin = Origin::nowhere;
  std::shared_ptr<const compile::Compiled> binary = {};
  compile::Target target = {};
  std::shared_ptr<LoadedBinary> loaded = {};  ///< only with `Lookup::everywhere`
};

/// Of all threads and processes that miss one binary, one compiles it and the others wait. No other request
/// waits for that compile. Thread-safe.
class BinaryCache {
 public:
  BinaryCache(CacheOptions options, Logger& logger, Counters& counters);

  /// Returns a validated binary. Its origin is `nowhere` only if the policy reports a miss or skips a lock.
  FoundBinary get(const BinaryRequest& request);

  /// Forgets those of `binaries` that no one else holds, so that they are unloaded along with that set.
  void drop_unshared(const std::set<std::shared_ptr<LoadedBinary>>& binaries);

  /// Ends all preloads, cancels the queued compiles and uploads, and waits for the compiles that are running.
  void drain();

  /// Drains, and refuses every later compile.
  void shut_down();

  /// Throws if a wait under `policy` must end, because of a shutdown or of `keep_waiting`.
  void throw_if_stopped(const CachePolicy& policy) const;

  [[nodiscard]] const DiskCache& disk() const { return disk_; }

  [[nodiscard]] RemoteCache& remote() { return remote_; }

  /// Preloads have a limiter of their own, so that no launch queues behind them.
  [[nodiscard]] CompileLimiter& preload_limiter() { return preload_limiter_; }

 private:
  /// The lock of one key that has missed, and what its compile has left.
  struct KeyState {
    Mutex mutex;
    std::shared_ptr<const compile::Compiled> unpublished;
    Counters::Time compile_time = {};
    std::exception_ptr rejection;    ///< an error in the source, which another compile would only repeat
    std::exception_ptr remote_miss;  ///< the error of the last caller that could neither fetch nor compile
    std::atomic<unsigned> remote_misses = 0;
  };

  FoundBinary find_in_memory(const BinaryRequest& request);
  FoundBinary find_on_disk(const BinaryRequest& request, Lookup lookup);
  FoundBinary keep_in_memory(const BinaryRequest& request, FoundBinary found);
  [[nodiscard]] bool may_compile(const BinaryRequest& request) const;
  [[nodiscard]] std::string explain(const BinaryRequest& request, const RemoteLookup* lookup);
  void require_may_compile(const BinaryRequest& request, const RemoteLookup* lookup);
  FoundBinary find_on_server(const BinaryRequest& request);
  FoundBinary make_once(const BinaryRequest& request, bool asks_remote);
  FoundBinary make(const BinaryRequest& request, KeyState& state, RemoteLookup* lookup);
  FoundBinary keep_fetched(const BinaryRequest& request, const Fetched& fetched);
  void wait_for(platform::ProcessLock& lock, const BinaryRequest& request);
  bool add_objects(const BinaryRequest& request, compile::Job& job);
  std::optional<Fetched> compile(const BinaryRequest& request, const compile::Job& job, KeyState& state,
                                 RemoteLookup* lookup);
  bool write_to_disk(const CachePolicy& policy, const std::function<void()>& write);
  void require_open(const CachePolicy& policy) const;
  void throw_if_cancelled(const CachePolicy& policy) const;

  CacheOptions options_;
  Logger& logger_;
  Counters& counters_;
  DiskCache disk_;
  RemoteCache remote_;
  CompileLimiter limiter_;
  CompileLimiter preload_limiter_;
  Workers workers_;
  std::atomic_flag has_warned_of_disk_;

  Mutex mutex_;  // guards the two maps, and is never held while waiting
  std::map<std::pair<std::string, cuda::Capability>, FoundBinary> memory_;
  std::map<std::string, KeyState> keys_;
};

}  // namespace kiln::detail
