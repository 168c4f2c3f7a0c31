/// @file
/// The C interface, for C11 and for the bindings of other languages. docs/c.md is the guide.
///
/// - A function that can fail returns a `kiln_error`, or NULL on success. No exception leaves it.
/// - A struct that starts with `struct_size` may gain members at its end. Set that to its `sizeof`, and zero
///   the members that you do not use: zero always means the default. The other structs never change.
/// - Text is UTF-8. A list of strings ends with NULL. kiln keeps no pointer to either after a call.
/// - Every object may be used from several threads at once. A `destroy` function accepts NULL.
#ifndef KILN_KILN_H
#define KILN_KILN_H

// NOLINTBEGIN(modernize-*, readability-identifier-naming, readability-enum-initial-value): this is C

#include <stddef.h>
#include <stdint.h>

#include <kiln/export.hpp>

#ifdef __cplusplus
extern "C" {
#endif

/// Returns the library's version, as "major.minor.patch".
KILN_API const char* kiln_version(void);

// Errors

/// Says what kind of thing failed. These are the codes of `kiln::ErrorCode`. Later versions may add more.
enum kiln_error_code {
  KILN_ERROR_INVALID_ARGUMENT = 1,          ///< an option, setting, tensor or size that makes no sense
  KILN_ERROR_INVALID_SOURCE = 2,            ///< source text that cannot be read
  KILN_ERROR_COMPILE_FAILED = 3,            ///< the compiler rejected a source
  KILN_ERROR_UNKNOWN_KERNEL = 4,            ///< the source has no kernel of that name
  KILN_ERROR_SIGNATURE_MISMATCH = 5,        ///< the declared parameters are not the kernel's
  KILN_ERROR_INVALID_LAUNCH = 6,            ///< a grid, block or shared memory size that cannot run
  KILN_ERROR_UNSUPPORTED_ARCHITECTURE = 7,  ///< an architecture that is unknown, or that NVRTC cannot serve
  KILN_ERROR_NO_DRIVER = 8,                 ///< the NVIDIA driver is missing, too old or unusable
  KILN_ERROR_NO_DEVICE = 9,                 ///< there is no such GPU
  KILN_ERROR_NO_COMPILER = 10,              ///< NVRTC or nvJitLink is missing or unusable
  KILN_ERROR_DRIVER_FAILED = 11,            ///< a call to the driver failed
  KILN_ERROR_SHUT_DOWN = 12,           ///< the runtime was shut down, or the process is exiting or was forked
  KILN_ERROR_SYSTEM_FAILED = 13,       ///< the operating system refused a file, a thread or memory
  KILN_ERROR_INVALID_MANIFEST = 14,    ///< a manifest that cannot be read, or makes no sense
  KILN_ERROR_CACHE_MISS = 15,          ///< a kernel is in no cache, and compiling it is forbidden
  KILN_ERROR_COMPILE_ABORTED = 16,     ///< a worker process crashed, or was stopped at its time limit
  KILN_ERROR_UNKNOWN_VARIABLE = 17,    ///< the kernel's binary has no variable of that name
  KILN_ERROR_TUNING_FAILED = 18,       ///< no candidate ran, or the stream is being captured
  KILN_ERROR_NO_LIBRARY = 19,          ///< cuBLASLt, NCCL, cuFile or libsodium is missing or unusable
  KILN_ERROR_LIBRARY_FAILED = 20,      ///< a call to cuBLASLt, NCCL or cuFile failed
  KILN_ERROR_CANCELLED = 21,           ///< a callback ended the call
  KILN_ERROR_REMOTE_FAILED = 22,       ///< a push to the remote cache, or a check of it, could not be done
  KILN_ERROR_INVALID_CHECKPOINT = 23,  ///< a safetensors file or index that is cut short, or makes no sense
  KILN_ERROR_PEER_FAILED = 24  ///< another rank has died, has not arrived in time, or sent something else
};

/// Describes a failure. The caller that gets one owns it, and may read or destroy it on any thread.
typedef struct kiln_error {
  size_t struct_size;     ///< as the library knows it
  const char* message;    ///< says what failed, with which values, and what to do
  const char* file;       ///< the file of a compile's first error, or else ""
  const char* log;        ///< the compiler's whole log, or else ""
  int32_t code;           ///< a `kiln_error_code`
  int32_t line;           ///< the line of a compile's first error, or else 0
  int32_t driver_result;  ///< the driver's `CUresult`, or else 0
  int32_t context_lost;   ///< 1 if every later call in the context will fail too
} kiln_error;

/// Makes an error for a callback to return. `code` is a `kiln_error_code`.
KILN_API kiln_error* kiln_error_create(int32_t code, const char* message);

/// Frees an error that a function has returned.
KILN_API void kiln_error_destroy(kiln_error* error);

// The runtime

/// Compiles, caches and loads kernels, for any number of GPUs, contexts and threads.
typedef struct kiln_runtime kiln_runtime;

/// The levels of messages.
enum kiln_log_level { KILN_LOG_ERROR = 1, KILN_LOG_WARN = 2, KILN_LOG_INFO = 3, KILN_LOG_DEBUG = 4 };

/// Says what a launch does when its kernel is in no cache.
enum kiln_on_miss { KILN_ON_MISS_COMPILE = 1, KILN_ON_MISS_WARN = 2, KILN_ON_MISS_ERROR = 3 };

/// Turns off or on a setting whose default comes from the environment.
enum kiln_switch { KILN_OFF = -1, KILN_ON = 1 };

/// The options of a runtime. One that is zero takes the value of the environment variable named beside it.
typedef struct kiln_runtime_options {
  size_t struct_size;           ///< its `sizeof`
  const char* cache_dir;        ///< KILN_CACHE_DIR
  int64_t cache_max_size;       ///< KILN_CACHE_MAX_SIZE: in bytes, or `KILN_OFF`
  const char* const* prebuilt;  ///< KILN_PREBUILT: a list of directories, which may be empty
  const char* record;           ///< KILN_RECORD: a manifest, or "" for none
  const char* nvrtc;            ///< KILN_NVRTC: the library, its directory, or "none"
  const char* cublaslt;         ///< KILN_CUBLASLT: the library, its directory, or "none"
  const char* nccl;             ///< KILN_NCCL: the library, its directory, or "none"
  int32_t on_miss;              ///< KILN_ON_MISS: a `kiln_on_miss`
  int32_t check;                ///< KILN_CHECK: a `kiln_switch`
  int32_t log_level;            ///< KILN_LOG: a `kiln_log_level`
  int32_t device;               ///< the GPU for a default stream on a thread that has no current context
  int64_t compile_jobs;         ///< the most compiles at once. By default one per core
  double lock_wait_seconds;     ///< for another process's compile. By default 20, and none if negative

  const char* worker;           ///< the `kiln` command, to compile in worker processes instead of this one
  double worker_time_limit;     ///< for each compile, in seconds. By default 300
  int64_t worker_memory_limit;  ///< for each compile, in bytes, or `KILN_OFF`. By default 8 GiB

  /// Receives messages in place of standard error, one at a time, on any thread. It must not call kiln.
  void (*log)(void* log_context, int32_t level, const char* message);
  void* log_context;  ///< must stay valid until the runtime and all that was made from it are destroyed

  /// Gives operations scratch memory in the order of `stream`, as `cudaMallocAsync` does, or returns NULL.
  void* (*allocate_scratch)(void* scratch_context, size_t bytes, void* stream);

  /// Takes scratch memory back in the order of `stream`, as `cudaFreeAsync` does.
  void (*release_scratch)(void* scratch_context, void* data, void* stream);
  void* scratch_context;  ///< must stay valid as long as `log_context`

  /// kiln asks this every few milliseconds, on the waiting thread, while a call waits for a compile of a
  /// worker, another thread or another process. Returning 0 ends the call with `KILN_ERROR_CANCELLED`. It
  /// must not call kiln.
  int32_t (*keep_waiting)(void* wait_context);
  void* wait_context;  ///< must stay valid as long as `log_context`

  const char* remote;              ///< KILN_REMOTE: the URL of a remote cache, or "" for none
  const char* remote_keys;         ///< KILN_REMOTE_KEYS: the public keys to trust, or a file of them
  const char* remote_signing_key;  ///< KILN_REMOTE_SIGNING_KEY: the file of a secret key
  const char* remote_token_file;   ///< KILN_REMOTE_TOKEN_FILE: a file with a token, or with user:password
  const char* remote_ca;           ///< KILN_REMOTE_CA: the certificates to trust
  double remote_wait_seconds;      ///< KILN_REMOTE_WAIT: none if negative
  double remote_timeout_seconds;   ///< KILN_REMOTE_TIMEOUT
} kiln_runtime_options;

/// Makes a runtime, which opens no library and no file yet. `options` may be NULL.
KILN_API kiln_error* kiln_runtime_create(const kiln_runtime_options* options, kiln_runtime** runtime);

/// Cancels preloads and waits for running compiles. Programs, kernels, streams and buffers stay usable.
KILN_API void kiln_runtime_destroy(kiln_runtime* runtime);

/// Cancels preloads and queued compiles, and refuses new ones. Cached kernels still run.
KILN_API kiln_error* kiln_runtime_shutdown(kiln_runtime* runtime);

/// Counts how a runtime's requests for binaries were served.
typedef struct kiln_counters {
  size_t struct_size;          ///< its `sizeof`
  uint64_t memory_hits;        ///< binaries that were in memory
  uint64_t disk_hits;          ///< binaries that were read from a cache directory
  uint64_t compiles;           ///< failed ones included
  double compile_seconds;      ///< summed over threads
  uint64_t remote_hits;        ///< lookups that the remote cache had an object for
  uint64_t remote_misses;      ///< lookups that it had none for
  uint64_t remote_rejections;  ///< lookups that met an object which was altered, swapped or a stranger's
  uint64_t remote_faults;      ///< lookups and uploads that failed, or were not answered in time
} kiln_counters;

/// Fills `counters`.
KILN_API kiln_error* kiln_runtime_counters(const kiln_runtime* runtime, kiln_counters* counters);

/// Describes a GPU.
typedef struct kiln_device_info {
  size_t struct_size;        ///< its `sizeof`
  char name[256];            ///< such as "NVIDIA H100 80GB HBM3"
  int32_t capability_major;  ///< of the compute capability
  int32_t capability_minor;  ///< of the compute capability
  int64_t multiprocessors;   ///< how many it has
  uint64_t memory_bytes;     ///< in all
} kiln_device_info;

/// Counts the GPUs that the driver shows.
KILN_API kiln_error* kiln_device_count(kiln_runtime* runtime, int32_t* count);

/// Fills `info` for the GPU with this ordinal.
KILN_API kiln_error* kiln_device_describe(kiln_runtime* runtime, int32_t device, kiln_device_info* info);

// Streams and memory

/// Says where work runs, and owns nothing. All zeros is the legacy default stream of the thread's context.
typedef struct kiln_stream_ref {
  void* handle;        ///< a `cudaStream_t` or `CUstream`, or NULL for the legacy default stream
  int32_t has_device;  ///< 1 to use a default stream in the primary context of `device`
  int32_t device;      ///< the ordinal of a GPU
} kiln_stream_ref;

/// Owns a stream that does not synchronise with the legacy default stream.
typedef struct kiln_stream kiln_stream;

/// Makes a stream on the GPU `device`, or in the thread's context if that is -1.
KILN_API kiln_error* kiln_stream_create(kiln_runtime* runtime, int32_t device, kiln_stream** stream);

/// Frees a stream. Work that is queued in it still runs.
KILN_API void kiln_stream_destroy(kiln_stream* stream);

/// Returns the stream as the other functions take it. NULL gives the legacy default stream.
KILN_API kiln_stream_ref kiln_stream_get(const kiln_stream* stream);

/// Waits for the work queued in `stream`.
KILN_API kiln_error* kiln_synchronize(kiln_runtime* runtime, kiln_stream_ref stream);

/// Gives 1 if `stream` is being captured into a graph, or else 0.
KILN_API kiln_error* kiln_is_capturing(kiln_runtime* runtime, kiln_stream_ref stream, int32_t* is_capturing);

/// Owns device memory.
typedef struct kiln_buffer kiln_buffer;

/// Allocates uninitialised memory in the context of `stream`.
KILN_API kiln_error* kiln_buffer_create(kiln_runtime* runtime, size_t bytes, kiln_stream_ref stream,
                                        kiln_buffer** buffer);

/// Frees a buffer.
KILN_API void kiln_buffer_destroy(kiln_buffer* buffer);

/// Returns the device address, or NULL for a buffer that is empty or NULL.
KILN_API void* kiln_buffer_data(const kiln_buffer* buffer);

/// Queues a copy between any two of host and device memory.
KILN_API kiln_error* kiln_copy(kiln_runtime* runtime, void* destination, const void* source, size_t bytes,
                               kiln_stream_ref stream);

/// Queues setting device memory to zero.
KILN_API kiln_error* kiln_zero(kiln_runtime* runtime, void* destination, size_t bytes,
                               kiln_stream_ref stream);

// Programs and kernels

/// Says where text comes from.
typedef struct kiln_source {
  const char* path;  ///< the file, or what messages call `text`
  const char* text;  ///< NULL to read the file
} kiln_source;

/// The options of a program.
typedef struct kiln_program_options {
  size_t struct_size;               ///< its `sizeof`
  const char* const* defines;       ///< macros, as "NAME=value", or "NAME" for the value 1
  const char* const* include_dirs;  ///< where `#include` looks
  const char* const* flags;         ///< as nvcc takes them
  const char* const* together;      ///< template instantiations to compile into one binary
  const kiln_source* headers;       ///< more headers, each with its text
  size_t header_count;              ///< how many there are
  const kiln_source* link;          ///< more sources, which are compiled by themselves and linked
  size_t link_count;                ///< how many there are
  int64_t lto;                      ///< `KILN_OFF` to link without optimising across sources
} kiln_program_options;

/// A source with its options.
typedef struct kiln_program kiln_program;

/// Makes a program. Nothing is read until a kernel is used. `options` may be NULL.
KILN_API kiln_error* kiln_program_create(kiln_runtime* runtime, kiln_source source,
                                         const kiln_program_options* options, kiln_program** program);

/// Frees a program. Its kernels stay usable.
KILN_API void kiln_program_destroy(kiln_program* program);

/// Unloads the binaries that only this program uses. None of its kernels may be launched meanwhile.
KILN_API kiln_error* kiln_program_unload(const kiln_program* program);

/// Says how a kernel's parameter is passed.
enum kiln_parameter_kind {
  KILN_PARAMETER_UNKNOWN = 0,            ///< only the size is checked
  KILN_PARAMETER_POINTER = 1,            ///< also a reference
  KILN_PARAMETER_INTEGER = 2,            ///< also bool and enumerations
  KILN_PARAMETER_FLOATING = 3,           ///< float or double
  KILN_PARAMETER_STRUCTURE = 4,          ///< also CUDA's 16-bit floats and vectors
  KILN_PARAMETER_POINTER_OR_INTEGER = 5  ///< 64 bits whose type is hidden behind a name
};

/// Describes one parameter of a kernel.
typedef struct kiln_parameter {
  int32_t kind;      ///< a `kiln_parameter_kind`
  uint32_t size;     ///< in bytes
  const char* type;  ///< such as "const float*". If it is NULL, what a pointer points to is not checked
} kiln_parameter;

/// Initialises a `kiln_parameter`, as in `KILN_PARAMETER(POINTER, const float*)`.
#define KILN_PARAMETER(kind, type) {KILN_PARAMETER_##kind, sizeof(type), #type}

/// Stands for the number of parameters, for a kernel that is only to be described.
#define KILN_UNDECLARED SIZE_MAX

/// A kernel with its declared parameters. Its first use in a context compiles it or finds it in the cache,
/// checks the declared parameters against the real ones, and loads it.
typedef struct kiln_kernel kiln_kernel;

/// Names a kernel, such as "scale" or "saxpy<float>", and declares its parameters.
KILN_API kiln_error* kiln_kernel_create(const kiln_program* program, const char* name,
                                        const kiln_parameter* parameters, size_t parameter_count,
                                        kiln_kernel** kernel);

/// Frees a kernel's handle.
KILN_API void kiln_kernel_destroy(kiln_kernel* kernel);

/// Describes a loaded kernel.
typedef struct kiln_kernel_info {
  size_t struct_size;                ///< its `sizeof`
  const kiln_parameter* parameters;  ///< the real ones, which are valid as long as the `kiln_kernel`
  size_t parameter_count;            ///< how many there are
  void* function;                    ///< the driver's `CUfunction`, until the program is unloaded
  int32_t max_threads;               ///< from `__launch_bounds__`, or 0
  int32_t registers;                 ///< per thread
  int32_t shared_bytes;              ///< static shared memory
  int32_t stack_bytes;               ///< per thread
} kiln_kernel_info;

/// Does now all that the first launch in the context of `stream` would do. It fills `info`, unless that is
/// NULL.
KILN_API kiln_error* kiln_kernel_load(kiln_kernel* kernel, kiln_stream_ref stream, kiln_kernel_info* info);

/// Finds a `__device__`, `__constant__` or `__managed__` variable of the kernel's binary, for `kiln_copy`.
KILN_API kiln_error* kiln_kernel_variable(const kiln_kernel* kernel, const char* name, kiln_stream_ref stream,
                                          void** data, size_t* bytes);

/// The shape of a launch.
typedef struct kiln_launch_config {
  size_t struct_size;      ///< its `sizeof`
  int64_t grid[3];         ///< blocks. Give all three, since a size of 0 is refused
  int64_t block[3];        ///< threads. Give all three
  int64_t cluster[3];      ///< blocks per cluster, or three zeros for none
  size_t shared_bytes;     ///< dynamic shared memory
  kiln_stream_ref stream;  ///< where it runs
  int32_t early_start;     ///< 1 for a programmatic dependent launch
  int32_t cooperative;     ///< 1 if all blocks must run at once
} kiln_launch_config;

/// Queues the kernel. `arguments` has the address of a value for each declared parameter.
KILN_API kiln_error* kiln_kernel_launch(const kiln_kernel* kernel, const kiln_launch_config* config,
                                        const void* const* arguments, size_t argument_count);

// Tuning

/// One way to compile and launch a kernel.
typedef struct kiln_candidate {
  size_t struct_size;                     ///< its `sizeof`
  const char* const* defines;             ///< add to the program's macros, or override them
  const char* const* template_arguments;  ///< as device code spells them
  const kiln_launch_config* launch;       ///< only tells candidates apart. It may be NULL
} kiln_candidate;

/// The candidates to time, and how to run them. A callback that returns an error gives it to kiln. That
/// rejects the candidate if the launch was refused or the code is `KILN_ERROR_TUNING_FAILED`, and otherwise
/// ends the tuning. All callbacks run on the calling thread.
typedef struct kiln_tune_options {
  size_t struct_size;                       ///< its `sizeof`
  const char* problem;                      ///< names whatever else decides the winner, such as "4096x4096"
  const kiln_candidate* const* candidates;  ///< their order does not matter
  size_t candidate_count;                   ///< how many there are
  const kiln_parameter* parameters;         ///< as for `kiln_kernel_create`
  size_t parameter_count;                   ///< how many there are
  kiln_stream_ref stream;                   ///< where `run` queues its work
  int64_t again;                            ///< 1 to time the candidates even if a winner is stored

  /// Queues a candidate's work, and is called many times. If it is NULL, only a stored winner is looked for.
  kiln_error* (*run)(void* context, size_t candidate, const kiln_kernel* kernel);

  /// kiln calls this, unless it is NULL, before a candidate's first run.
  kiln_error* (*prepare)(void* context, size_t candidate);

  /// kiln calls this, unless it is NULL, when a candidate's first run has finished.
  kiln_error* (*check)(void* context, size_t candidate);

  /// Gets, unless it is NULL, each candidate's time for a run, or else why it was rejected.
  void (*on_trial)(void* context, size_t candidate, double seconds, const char* rejection);
  void* context;  ///< for the callbacks
} kiln_tune_options;

/// The winner of a tuning.
typedef struct kiln_tune_result {
  size_t struct_size;   ///< its `sizeof`
  kiln_kernel* kernel;  ///< the caller's to destroy. It is NULL if there is no `run` and no stored winner
  size_t candidate;     ///< the winner's index
  double seconds;       ///< its time for a run when it won
} kiln_tune_result;

/// Finds the fastest candidate for the kernel `name`, and stores it for this model of GPU.
KILN_API kiln_error* kiln_tune(const kiln_program* program, const char* name,
                               const kiln_tune_options* options, kiln_tune_result* result);

// Warming and preloading

/// Lists the operations and programs that an application uses.
typedef struct kiln_manifest kiln_manifest;

/// Reads and checks a manifest. The paths in it are relative to the directory of the source's `path`.
KILN_API kiln_error* kiln_manifest_create(kiln_source source, kiln_manifest** manifest);

/// Frees a manifest. A preload that uses it goes on.
KILN_API void kiln_manifest_destroy(kiln_manifest* manifest);

/// Says what became of a binary.
enum kiln_warm_outcome {
  KILN_WARM_COMPILED = 0,
  KILN_WARM_CACHED = 1,
  KILN_WARM_MISSING = 2,
  KILN_WARM_FAILED = 3
};

/// Describes one binary of a warming. It is valid only during the callback that gets it.
typedef struct kiln_warm_result {
  size_t struct_size;  ///< as the library knows it
  const char* name;    ///< the source and its kernels, or an operation and its problem
  const char* target;  ///< such as "sm_90a"
  const char* error;   ///< the message if it failed, or else ""
  int64_t outcome;     ///< a `kiln_warm_outcome`
  size_t done;         ///< binaries so far, with this one
  size_t total;        ///< binaries in all
} kiln_warm_result;

/// The options of a warming.
typedef struct kiln_warm_options {
  size_t struct_size;  ///< its `sizeof`
  const char* arch;    ///< such as "8.0;9.0", which needs no GPU. By default this machine's
  const char* driver;  ///< the version of the driver that will load the binaries, if that is to be checked
  int32_t check_only;  ///< 1 to compile nothing, and only count what is missing
  int32_t ptx;         ///< 1 to make PTX instead of cubins

  /// kiln calls this after each binary, one call at a time, on any thread.
  void (*on_result)(void* context, const kiln_warm_result* result);
  void* context;  ///< for `on_result`

  int32_t push;    ///< 1 to also sign each binary and upload it to the remote cache
  int32_t remote;  ///< 1 to have `check_only` look only on the remote cache's server
} kiln_warm_options;

/// Counts the binaries of a warming.
typedef struct kiln_warm_report {
  size_t struct_size;  ///< its `sizeof`
  size_t compiled;     ///< those that are in the cache now
  size_t cached;       ///< those that were there already
  size_t missing;      ///< those that `check_only` or a shutdown forbade compiling
  size_t failed;       ///< the others
  size_t fetched;      ///< those of the cached ones that came from the remote cache
  size_t pushed;       ///< those that the remote cache has taken
} kiln_warm_report;

/// Fills the cache with all that `manifest` lists or, if it is NULL, with the common shapes of every
/// operation. If a binary fails, the rest go on, `report` is filled, and the first failure is returned.
/// `options` and `report` may be NULL.
KILN_API kiln_error* kiln_warm(kiln_runtime* runtime, const kiln_manifest* manifest,
                               const kiln_warm_options* options, kiln_warm_report* report);

/// Works like `kiln_warm` for a list of a program's kernels or, if it is NULL, for all that are not
/// templates.
KILN_API kiln_error* kiln_warm_program(const kiln_program* program, const char* const* kernels,
                                       const kiln_warm_options* options, kiln_warm_report* report);

/// The options of a preload. With neither devices nor contexts, it is for the runtime's `device`.
typedef struct kiln_preload_options {
  size_t struct_size;      ///< its `sizeof`
  const int32_t* devices;  ///< the GPUs whose primary contexts get the kernels
  size_t device_count;     ///< how many there are
  void* const* contexts;   ///< more of `CUcontext`, which must live until the preload is finished
  size_t context_count;    ///< how many there are
} kiln_preload_options;

/// Counts the binaries of a preload.
typedef struct kiln_preload_progress {
  size_t struct_size;   ///< its `sizeof`
  size_t done;          ///< failed ones included
  size_t total;         ///< 0 until the GPUs are known
  size_t failed;        ///< each is also logged
  int64_t is_finished;  ///< 1 once nothing is left to do
} kiln_preload_progress;

/// Loads the kernels of a manifest in the background.
typedef struct kiln_preload kiln_preload;

/// Starts a preload and returns at once. `options` may be NULL.
KILN_API kiln_error* kiln_preload_create(kiln_runtime* runtime, const kiln_manifest* manifest,
                                         const kiln_preload_options* options, kiln_preload** preload);

/// Frees the handle. The loading goes on.
KILN_API void kiln_preload_destroy(kiln_preload* preload);

/// Waits for the preload to finish, but at most `seconds` unless that is negative. It then fills `progress`,
/// unless that is NULL. A preload that has finished returns its first failure, if it had any.
KILN_API kiln_error* kiln_preload_wait(const kiln_preload* preload, double seconds,
                                       kiln_preload_progress* progress);

/// Leaves out all that has not been started, which counts as a failure. It does not wait.
KILN_API kiln_error* kiln_preload_cancel(const kiln_preload* preload);

// Operations

/// The values of DLPack's `DLDeviceType` that a kernel can reach.
enum kiln_device_type { KILN_DEVICE_CUDA = 2, KILN_DEVICE_CUDA_HOST = 3, KILN_DEVICE_CUDA_MANAGED = 13 };

/// The values of DLPack's `DLDataTypeCode` that operations take.
enum kiln_dtype_code {
  KILN_DTYPE_INT = 0,          ///< of 16, 32 or 64 bits
  KILN_DTYPE_UINT = 1,         ///< of 8 bits
  KILN_DTYPE_FLOAT = 2,        ///< of 16 or 32 bits
  KILN_DTYPE_BFLOAT = 4,       ///< of 16 bits
  KILN_DTYPE_COMPLEX = 5,      ///< only for `kiln_parameter_takes`
  KILN_DTYPE_BOOL = 6,         ///< of 8 bits, which counts as u8
  KILN_DTYPE_FLOAT8_E5M2 = 12  ///< of 8 bits
};

/// The type of a tensor's elements, with the layout of DLPack's `DLDataType`.
typedef struct kiln_dtype {
  uint8_t code;    ///< a `kiln_dtype_code`
  uint8_t bits;    ///< of one element
  uint16_t lanes;  ///< 1
} kiln_dtype;

/// Gives 1 if the pointer `parameter` may point to elements of any DLPack type `dtype`, or else 0.
KILN_API kiln_error* kiln_parameter_takes(const kiln_parameter* parameter, kiln_dtype dtype, int32_t* takes);

/// A view of device memory, with the layout of DLPack's `DLTensor`. A pointer to that may be passed for it.
/// One that is all zeros is left out, as a missing gradient in a list is.
typedef struct kiln_tensor {
  void* data;              ///< on the device
  int32_t device_type;     ///< a `kiln_device_type`
  int32_t device_id;       ///< not read, because the stream says where work runs
  int32_t ndim;            ///< up to `KILN_MAX_RANK`
  kiln_dtype dtype;        ///< of the elements
  const int64_t* shape;    ///< a size for each axis
  const int64_t* strides;  ///< in elements, or NULL if it is dense and row-major
  uint64_t byte_offset;    ///< from `data` to the first element
} kiln_tensor;

/// The most axes that a tensor can have.
#define KILN_MAX_RANK 8

/// Tensors that were checked once and listed on the device, so that a call costs the same for any number.
typedef struct kiln_tensor_list kiln_tensor_list;

/// Prepares a list for the GPU of `stream`. It waits for the stream, so call it outside a graph capture.
KILN_API kiln_error* kiln_tensor_list_create(kiln_runtime* runtime, const kiln_tensor* tensors, size_t count,
                                             kiln_stream_ref stream, kiln_tensor_list** list);

/// Frees a list. The work that uses it must have run.
KILN_API void kiln_tensor_list_destroy(kiln_tensor_list* list);

/// Says which members of a `kiln_value` are in use.
enum kiln_value_kind {
  KILN_VALUE_NONE = 0,         ///< none, so the argument keeps its default
  KILN_VALUE_INTEGER = 1,      ///< `integer`
  KILN_VALUE_REAL = 2,         ///< `real`
  KILN_VALUE_TENSOR = 3,       ///< `pointer` to one `kiln_tensor`
  KILN_VALUE_TENSORS = 4,      ///< `pointer` to `count` of `kiln_tensor`
  KILN_VALUE_TENSOR_LIST = 5,  ///< `pointer` to a `kiln_tensor_list`
  KILN_VALUE_REALS = 6,        ///< `pointer` to `count` of `float` on the host
  KILN_VALUE_COUNTERS = 7,     ///< `pointer` to one `kiln_tensor`, in which an optimizer counts its steps
  KILN_VALUE_ADDRESS = 8,      ///< `pointer` itself. For a workspace, `count` is its size in bytes
  KILN_VALUE_RECORDS = 9,      ///< `pointer` to `count` of `kiln_record`
  KILN_VALUE_TEXT = 10         ///< `pointer` to `count` bytes of UTF-8
};

/// Gives one argument of a call its value.
typedef struct kiln_value {
  int32_t argument;     ///< the argument's index
  int32_t kind;         ///< a `kiln_value_kind`
  const void* pointer;  ///< for the kinds that name it
  size_t count;         ///< for the kinds that name it
  int64_t integer;      ///< for `KILN_VALUE_INTEGER`
  double real;          ///< for `KILN_VALUE_REAL`
} kiln_value;

/// Gives the members of one struct their values, as for a layer of `mlp`.
typedef struct kiln_record {
  const kiln_value* values;  ///< each `argument` is an index among the members
  size_t count;              ///< how many values there are
} kiln_record;

/// The types of arguments, each with the kinds of value that it takes. Later versions may add types.
enum kiln_argument_type {
  KILN_ARGUMENT_TENSOR = 0,     ///< TENSOR
  KILN_ARGUMENT_WORD = 1,       ///< one i32 on the device: TENSOR or ADDRESS
  KILN_ARGUMENT_WORKSPACE = 2,  ///< ADDRESS
  KILN_ARGUMENT_LIST = 3,       ///< TENSOR_LIST, TENSORS, or a TENSOR that holds them end to end
  KILN_ARGUMENT_FLAG = 4,       ///< an INTEGER that is 0 or 1
  KILN_ARGUMENT_CHOICE = 5,     ///< an INTEGER that counts among `choices`
  KILN_ARGUMENT_INTEGER = 6,    ///< INTEGER. A 64-bit seed takes its bits
  KILN_ARGUMENT_REAL = 7,       ///< REAL or INTEGER
  KILN_ARGUMENT_SCALAR = 8,     ///< REAL, INTEGER, REALS or TENSOR
  KILN_ARGUMENT_STEP = 9,       ///< INTEGER, TENSOR or COUNTERS
  KILN_ARGUMENT_HANDLE = 10,    ///< another library's object, such as an `ncclComm_t`: ADDRESS
  KILN_ARGUMENT_RECORDS = 11,   ///< RECORDS
  KILN_ARGUMENT_TEXT = 12       ///< TEXT
};

/// Describes one argument of an operation. It is never freed.
typedef struct kiln_argument {
  size_t struct_size;                          ///< as the library knows it
  const char* name;                            ///< as in the operation's C++ struct
  int32_t type;                                ///< a `kiln_argument_type`
  int32_t is_optional;                         ///< 1 if it may be left out
  int32_t is_read;                             ///< 1 if the operation reads it
  int32_t is_written;                          ///< 1 if the operation writes to its memory
  kiln_value default_value;                    ///< of a number, or else `KILN_VALUE_NONE`
  const char* shape;                           ///< of a tensor, such as "rows..., cols", or else ""
  const char* may_be;                          ///< the tensors that this output may be, or ""
  const char* choices;                         ///< the names of a choice's values, with spaces between
  const kiln_dtype* dtypes;                    ///< the types that a tensor or list may have
  size_t dtype_count;                          ///< how many there are
  const struct kiln_argument* const* members;  ///< of each record
  size_t member_count;                         ///< how many there are
  size_t position;                             ///< its place in the C++ struct, which versions agree on
} kiln_argument;

/// Describes an operation. It is never freed.
typedef struct kiln_operation {
  size_t struct_size;                     ///< as the library knows it
  const char* name;                       ///< as its C++ function is called
  const char* summary;                    ///< says what it computes, in a phrase
  const kiln_argument* const* arguments;  ///< by index. Another version of kiln may order them otherwise
  size_t argument_count;                  ///< how many there are
  const void* definition;                 ///< its `kiln::ops::Operation`
} kiln_operation;

/// Gives the operation with this index, or NULL past the last. Those that C++ code has registered come last.
KILN_API kiln_error* kiln_operation_at(size_t index, const kiln_operation** operation);

/// Finds an operation by name.
KILN_API kiln_error* kiln_operation_find(const char* name, const kiln_operation** operation);

/// Finds the index of an argument by name. Do this once, not for each call.
KILN_API kiln_error* kiln_operation_find_argument(const kiln_operation* operation, const char* name,
                                                  int32_t* index);

/// Checks the values and queues the operation in `stream`. An argument without a value keeps its default.
KILN_API kiln_error* kiln_operation_run(const kiln_operation* operation, kiln_runtime* runtime,
                                        const kiln_value* values, size_t count, kiln_stream_ref stream);

/// Gives the size of the `workspace` that `kiln_operation_run` needs for the same values.
KILN_API kiln_error* kiln_operation_workspace_bytes(const kiln_operation* operation, kiln_runtime* runtime,
                                                    const kiln_value* values, size_t count,
                                                    kiln_stream_ref stream, size_t* bytes);

/// The type and shape that a caller should give an output.
typedef struct kiln_output_info {
  size_t struct_size;            ///< its `sizeof`
  kiln_dtype dtype;              ///< the usual type, where several are allowed
  int32_t ndim;                  ///< how many axes it has
  int64_t shape[KILN_MAX_RANK];  ///< a size for each
} kiln_output_info;

/// Fills `info` for the output tensor with the index `argument`. `values` need only have the inputs, and no
/// GPU is used.
KILN_API kiln_error* kiln_operation_output(const kiln_operation* operation, const kiln_value* values,
                                           size_t count, int32_t argument, kiln_output_info* info);

// Tensor maps

/// Says which tiles a tensor map moves, as `kiln::TensorMapOptions` does.
typedef struct kiln_tensor_map_options {
  size_t struct_size;          ///< its `sizeof`
  const int64_t* box;          ///< the size of a tile on each axis, with the dense one last
  const int64_t* steps;        ///< a tile takes every so many elements on each axis, or all if this is NULL
  size_t axis_count;           ///< how many each of the two has
  int32_t swizzle_bytes;       ///< 0, 32, 64 or 128
  int32_t l2_promotion_bytes;  ///< 0, 64, 128 or 256
  int64_t fills_with_nan;      ///< 1 to read elements outside the tensor as NaN, and not as 0
} kiln_tensor_map_options;

/// The argument for a parameter `const __grid_constant__ CUtensorMap`.
typedef struct kiln_tensor_map {
  uint64_t words[16];  ///< as the driver has encoded them
} kiln_tensor_map;

/// Describes a tensor for the tensor memory accelerator of the GPU of `stream`. Its elements may have any
/// type of 1, 2, 4 or 8 bytes.
KILN_API kiln_error* kiln_tensor_map_encode(kiln_runtime* runtime, const kiln_tensor* tensor,
                                            const kiln_tensor_map_options* options, kiln_stream_ref stream,
                                            kiln_tensor_map* map);

// Peer memory and neighbours

/// Device memory that the ranks on one machine share, as `kiln::PeerPool`.
typedef struct kiln_peer_pool kiln_peer_pool;

/// The handle of a pool, or the id of a communicator of NCCL. Send it to the other ranks in any way.
typedef struct kiln_peer_id {
  char bytes[128];  ///< mean nothing to the caller
} kiln_peer_id;

/// Allocates a pool on the GPU of `stream`, and fills it with zeros. All ranks must give the same sizes.
KILN_API kiln_error* kiln_peer_pool_create(kiln_runtime* runtime, size_t permanent_bytes,
                                           size_t resettable_bytes, kiln_stream_ref stream,
                                           kiln_peer_pool** pool);

/// Frees a pool. Its memory stays until the neighbours that were made with it are freed too.
KILN_API void kiln_peer_pool_destroy(kiln_peer_pool* pool);

/// Gives the handle of this rank's pool.
KILN_API kiln_error* kiln_peer_pool_handle(const kiln_peer_pool* pool, kiln_peer_id* handle);

/// Opens the pools of all ranks, whose `handles` are in the order of the ranks and include this one's.
KILN_API kiln_error* kiln_peer_pool_connect(kiln_peer_pool* pool, const kiln_peer_id* handles, size_t count);

/// Gives the offset of so many new bytes, in the permanent region or in the resettable one.
KILN_API kiln_error* kiln_peer_pool_allocate(kiln_peer_pool* pool, size_t bytes, int32_t is_resettable,
                                             size_t* offset);

/// Frees all of the resettable region.
KILN_API kiln_error* kiln_peer_pool_reset(kiln_peer_pool* pool);

/// Gives the address at which this rank's kernels reach an `offset` of the pool of any `rank`.
KILN_API kiln_error* kiln_peer_pool_address(const kiln_peer_pool* pool, int32_t rank, size_t offset,
                                            void** address);

/// Opens NCCL, and gives the id of a new communicator.
KILN_API kiln_error* kiln_nccl_id_make(kiln_runtime* runtime, kiln_peer_id* id);

/// A rank's connection with its two neighbours, as `kiln::ops::Neighbours`. Operations take it as an ADDRESS.
typedef struct kiln_neighbours kiln_neighbours;

/// Says how neighbours are connected. Give one of `pool`, `nccl_id` and `communicator`.
typedef struct kiln_neighbours_options {
  size_t struct_size;           ///< its `sizeof`
  const kiln_peer_pool* pool;   ///< a connected pool
  size_t most_halo_bytes;       ///< with a pool, the size of the largest halo
  const kiln_peer_id* nccl_id;  ///< makes a communicator, and waits for all ranks to do so
  int32_t rank;                 ///< with an id, this rank
  int32_t ranks;                ///< with an id, how many there are
  void* communicator;           ///< the host's `ncclComm_t`, which a timeout aborts
  double timeout_seconds;       ///< the longest wait for a neighbour, or 0 for 60
} kiln_neighbours_options;

/// Gives the bytes that neighbours take from the permanent region of their pool.
KILN_API kiln_error* kiln_neighbours_pool_bytes(size_t most_halo_bytes, size_t* bytes);

/// Connects this rank with the one below it and the one above, on the GPU of `stream`.
KILN_API kiln_error* kiln_neighbours_create(kiln_runtime* runtime, const kiln_neighbours_options* options,
                                            kiln_stream_ref stream, kiln_neighbours** neighbours);

/// Waits for the last exchange that was queued, and frees the neighbours.
KILN_API void kiln_neighbours_destroy(kiln_neighbours* neighbours);

/// Chooses other ranks, where -1 is none. With a pool, it must come before the first exchange.
KILN_API kiln_error* kiln_neighbours_choose(kiln_neighbours* neighbours, int32_t lower, int32_t upper);

/// Returns `KILN_ERROR_PEER_FAILED` if an exchange has failed. It does not wait.
KILN_API kiln_error* kiln_neighbours_check(kiln_neighbours* neighbours);

// Checkpoints

/// An open checkpoint in the safetensors format, as `kiln::Safetensors`.
typedef struct kiln_safetensors kiln_safetensors;

/// Describes a tensor of a checkpoint.
typedef struct kiln_stored_tensor {
  size_t struct_size;    ///< its `sizeof`
  const char* name;      ///< ends with a zero, and may have others within it
  size_t name_size;      ///< without that last zero
  const char* type;      ///< as the file spells it, such as "BF16"
  const int64_t* shape;  ///< the size of each axis
  size_t axis_count;     ///< how many there are
} kiln_stored_tensor;

/// Opens a file, an index of shards or a model's folder, and checks all headers.
KILN_API kiln_error* kiln_safetensors_open(const char* path, kiln_safetensors** checkpoint);

/// Closes a checkpoint.
KILN_API void kiln_safetensors_destroy(kiln_safetensors* checkpoint);

/// Returns the tensor with this index in the order of the names, or NULL past the last. It lasts as long as
/// the checkpoint.
KILN_API const kiln_stored_tensor* kiln_safetensors_tensor(const kiln_safetensors* checkpoint, size_t index);

/// Copies the tensors with these `indices` into `tensors` on the device, and waits for that. Each has the
/// stored type and shape, or is one axis of as many bytes.
KILN_API kiln_error* kiln_safetensors_load(kiln_runtime* runtime, const kiln_safetensors* checkpoint,
                                           const size_t* indices, const kiln_tensor* tensors, size_t count,
                                           kiln_stream_ref stream);

#ifdef __cplusplus
}
#endif

// NOLINTEND(modernize-*, readability-identifier-naming, readability-enum-initial-value)

#endif
