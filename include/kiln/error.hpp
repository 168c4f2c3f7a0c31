/// @file
/// The exceptions that kiln throws.
#pragma once

#include <memory>
#include <stdexcept>
#include <string>

#include <kiln/export.hpp>

namespace kiln {

/// The kind of a failure. Later versions may add codes.
enum class ErrorCode {
  invalid_argument,          ///< an option, setting, tensor or size that makes no sense
  invalid_source,            ///< source text that cannot be read
  compile_failed,            ///< thrown as a CompileError
  unknown_kernel,            ///< the source has no kernel of that name
  signature_mismatch,        ///< the declared parameters are not the kernel's
  invalid_launch,            ///< a grid, block or shared memory size that cannot run
  unsupported_architecture,  ///< an architecture that is unknown, or that the compiler cannot serve
  no_driver,                 ///< the NVIDIA driver is missing, too old or unusable
  no_device,                 ///< there is no such GPU
  no_compiler,               ///< NVRTC or nvJitLink is missing or unusable
  driver_failed,             ///< thrown as a DriverError
  shut_down,                 ///< the runtime was shut down, or the process is exiting or was forked
  system_failed,             ///< the operating system refused a file, a thread or memory
  invalid_manifest,          ///< a manifest that cannot be read, or makes no sense
  cache_miss,                ///< a kernel is in no cache, and `OnMiss::error` forbids compiling it
  compile_aborted,           ///< a worker process crashed, or was stopped at its time limit
  unknown_variable,          ///< the kernel's binary has no variable of that name
  tuning_failed,             ///< no candidate ran, or the stream is being captured
  no_library,                ///< cuBLASLt, NCCL, cuFile or libsodium is missing or unusable
  library_failed,            ///< a call to cuBLASLt, NCCL or cuFile failed
  cancelled,                 ///< `RuntimeOptions::keep_waiting` ended a wait
  remote_failed,             ///< a push to the remote cache, or a check of it, could not be done
  invalid_checkpoint,        ///< a safetensors file or index that is cut short, or makes no sense
  peer_failed,               ///< another rank has died, has not arrived in time, or sent something else
};

/// The base of kiln's exceptions. The message says what failed, with which values, and what to do. It is
/// UTF-8 and safe to print, because control characters in names and sources are escaped, as in `\x1b`.
class KILN_API Error : public std::runtime_error {
 public:
  /// Makes an error, and escapes the control characters in `message`.
  Error(ErrorCode code, const std::string& message);

  /// Returns the kind of the failure.
  [[nodiscard]] ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

/// The compiler rejected a source. The message holds the whole log.
class KILN_API CompileError : public Error {
 public:
  /// Makes an error with the code `compile_failed`.
  CompileError(const std::string& message, std::string file, int line, std::string log);

  /// Returns the file of the first error.
  [[nodiscard]] const std::string& file() const noexcept { return details_->file; }

  /// Returns the line of the first error, or 0 if the compiler named none.
  [[nodiscard]] int line() const noexcept { return details_->line; }

  /// Returns the compiler's whole log.
  [[nodiscard]] const std::string& log() const noexcept { return details_->log; }

 private:
  struct Details {
    std::string file;
    int line;
    std::string log;
  };

  std::shared_ptr<const Details> details_;  // shared, so that copying the exception cannot throw
};

/// A call to the CUDA driver failed.
class KILN_API DriverError : public Error {
 public:
  /// Makes an error with the code `driver_failed`.
  DriverError(const std::string& message, int result, bool context_lost);

  /// Returns the driver's `CUresult`.
  [[nodiscard]] int result() const noexcept { return result_; }

  /// Returns whether every later call in this context will fail too, as it does after an illegal address in a
  /// kernel.
  [[nodiscard]] bool context_lost() const noexcept { return context_lost_; }

 private:
  int result_;
  bool context_lost_;
};

}  // namespace kiln
