/// @file
/// The runtime, which compiles, caches and loads kernels, and its options.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <kiln/export.hpp>
#include <kiln/log.hpp>
#include <kiln/program.hpp>
#include <kiln/source.hpp>
#include <kiln/stream.hpp>

namespace kiln {

/// Where operations get scratch memory when they are given no workspace. Both functions are called with the
/// stream's context current, and take effect in the order of that stream, as cudaMallocAsync and
/// cudaFreeAsync do.
struct ScratchAllocator {
  std::function<void*(std::size_t bytes, CUstream_st* stream)> allocate = {};
  std::function<void(void* data, CUstream_st* stream)> release = {};  ///< must not throw
};

/// What a launch does when its kernel is in no cache.
enum class OnMiss {
  compile,
  warn,   ///< compile, and log what was missing
  error,  ///< throw. PTX is refused too, since the driver would compile it
};

/// Settings for compiling in worker processes. There NVRTC scales with the cores, and cannot crash the host
/// process.
struct Isolation {
  /// The path of the `kiln` command, which must be of this library's version. A bare name is looked for
  /// beside the running program, and then on PATH.
  std::filesystem::path worker = "kiln";

  /// The time that each compile may take.
  std::chrono::duration<double> time_limit = std::chrono::minutes(5);

  /// The bytes that a compile may add to its worker's memory. 0 means no limit.
  std::uint64_t memory_limit = std::uint64_t{8} << 30U;
};

/// The settings of a cache on a server, which a fleet shares. docs/fleet.md is the guide. An option that is
/// left out takes the value of the environment variable that its description names.
struct RemoteOptions {
  /// `https://host/path`, `http://host/path` or `s3://bucket/prefix` (`KILN_REMOTE`). An empty text means
  /// none.
  std::optional<std::string> url = {};

  /// The public keys whose objects are trusted, separated by commas, or a file of them (`KILN_REMOTE_KEYS`).
  std::optional<std::string> keys = {};

  /// The file of a secret key (`KILN_REMOTE_SIGNING_KEY`). A runtime that has one pushes what its launches
  /// compile.
  std::optional<std::filesystem::path> signing_key = {};

  /// A file with a bearer token, or with `user:password` (`KILN_REMOTE_TOKEN_FILE`).
  std::optional<std::filesystem::path> token_file = {};

  /// The certificates to trust in place of the system's (`KILN_REMOTE_CA`).
  std::optional<std::filesystem::path> ca_file = {};

  /// The most time that the server may cost a runtime which could compile instead (`KILN_REMOTE_WAIT`). The
  /// default is half a second.
  std::optional<std::chrono::duration<double>> wait = {};

  /// The limit of one lookup with its retries, or of a large transfer's time without progress
  /// (`KILN_REMOTE_TIMEOUT`). The default is 10 seconds.
  std::optional<std::chrono::duration<double>> timeout = {};
};

/// The settings of a Runtime. An option that is left out takes the value of the environment variable that its
/// description names.
struct RuntimeOptions {
  /// The writable cache directory (`KILN_CACHE_DIR`). The default is `kiln` in the user's cache directory.
  std::optional<std::filesystem::path> cache_dir = {};

  /// The size limit of the writable cache in bytes (`KILN_CACHE_MAX_SIZE`). The default is 4 GiB, and 0 turns
  /// the writable cache off.
  std::optional<std::uint64_t> cache_max_size = {};

  /// Cache directories that are searched first and never written (`KILN_PREBUILT`).
  std::optional<std::vector<std::filesystem::path>> prebuilt = {};

  /// What a launch does when its kernel is in no cache (`KILN_ON_MISS`). The default is `compile`.
  std::optional<OnMiss> on_miss = {};

  /// A manifest to which each kernel is added at its first use (`KILN_RECORD`). An empty path turns recording
  /// off.
  std::optional<std::filesystem::path> record = {};

  /// The NVRTC library or its directory, or "none" (`KILN_NVRTC`). By default kiln searches for it.
  std::optional<std::filesystem::path> nvrtc = {};

  /// The cuBLASLt library or its directory, or "none" (`KILN_CUBLASLT`). By default kiln searches for it.
  std::optional<std::filesystem::path> cublaslt = {};

  /// The NCCL library or its directory, or "none" (`KILN_NCCL`). By default kiln uses the NCCL that the
  /// process has loaded.
  std::optional<std::filesystem::path> nccl = {};

  /// Whether every call checks that its pointers belong to the stream's GPU (`KILN_CHECK`). By default only
  /// the first call of a kernel or an operation in each context does.
  std::optional<bool> check = {};

  /// The least important level that is logged (`KILN_LOG`). The default is `warn`.
  std::optional<LogLevel> log_level = {};

  /// Receives the messages. By default they go to standard error.
  LogSink log_sink = {};

  /// The GPU for a default stream on a thread that has no current context.
  int device = 0;

  /// The most compiles that run at once. Preloading may run as many again. 0 means one for each core.
  int compile_jobs = 0;

  /// Moves compiles into worker processes. By default NVRTC runs in this process.
  std::optional<Isolation> isolation = {};

  /// How long to wait for another process that is compiling the same binary, before compiling it too.
  std::chrono::duration<double> lock_wait = std::chrono::seconds(20);

  /// Provides the operations' scratch memory. The default is a memory pool for each GPU, which keeps its
  /// memory until the runtime is gone.
  ScratchAllocator scratch_allocator = {};

  /// kiln asks this every few milliseconds, on the waiting thread, while a call waits for a compile of a
  /// worker, another thread or another process. If it returns false, the call stops its worker and throws
  /// `cancelled`. It must not call kiln. Without `isolation`, a call's own compile cannot be ended.
  std::function<bool()> keep_waiting = {};

  /// A cache on a server, which is asked before compiling.
  RemoteOptions remote = {};
};

/// How requests for binaries were served so far. Times are summed over threads.
struct RuntimeCounters {
  std::uint64_t memory_hits = 0;
  std::uint64_t disk_hits = 0;
  std::uint64_t compiles = 0;  ///< failed ones included
  std::chrono::duration<double> compile_time = {};
  std::chrono::duration<double> disk_time = {};  ///< reading and writing cache directories
  std::chrono::duration<double> wait_time = {};  ///< for other processes' compiles
  std::chrono::duration<double> load_time = {};  ///< in the driver

  std::uint64_t remote_hits = 0;    ///< lookups that the remote cache's server had an object for
  std::uint64_t remote_misses = 0;  ///< lookups that it had none for, or one made with other headers
  std::uint64_t remote_rejections =
      0;                            ///< lookups that met an object which was altered, swapped or a stranger's
  std::uint64_t remote_faults = 0;  ///< lookups and uploads that failed, or were not answered in time
  std::chrono::duration<double> remote_time = {};  ///< waiting for that server
};

/// The description of one GPU.
struct DeviceInfo {
  int ordinal = 0;
  std::string name;
  int capability_major = 0;
  int capability_minor = 0;
  int multiprocessors = 0;
  std::uint64_t memory_bytes = 0;
};

/// Compiles, caches and loads kernels, for any number of GPUs, contexts and threads.
///
/// Making a runtime opens no library and no file, so a machine without CUDA gives an error only at first use.
/// Several runtimes may coexist, and share a cache directory.
class KILN_API Runtime {
 public:
  /// Reads the `KILN_*` environment variables, and throws if one has an invalid value.
  explicit Runtime(const RuntimeOptions& options);

  /// Makes a runtime from the `KILN_*` environment variables and the defaults.
  Runtime();
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;

  /// Cancels preloads and queued compiles, and waits for running ones. Programs, kernels and buffers stay
  /// usable. Binaries are unloaded when the last of those objects is gone, so keep one of them as long as a
  /// captured graph may run.
  ~Runtime();

  /// Checks the options and returns a program. The source is not read yet.
  [[nodiscard]] Program program(Source source, ProgramOptions options = {});

  /// Returns the GPUs that the driver shows.
  [[nodiscard]] std::vector<DeviceInfo> devices();

  /// Waits for the work queued in `stream`.
  void synchronize(StreamRef stream = {});

  /// Returns how requests for binaries were served so far.
  [[nodiscard]] RuntimeCounters counters() const;

  /// Cancels preloads and queued compiles, ends or waits for running ones and refuses new ones. Cached
  /// kernels still run.
  void shutdown();

 private:
  friend struct detail::Access;

  struct Parts;

  explicit Runtime(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace kiln
