#include "c_api/boundary.hpp"

#include <memory>

#include <cuda.h>

namespace kiln::c_api {
namespace {

struct OwnedError : kiln_error {
  std::string message_text;
  std::string file_text;
  std::string log_text;
};

/// This error is returned when there is no memory to describe another, and is never freed.
constinit kiln_error out_of_memory{
    sizeof(kiln_error), "the host is out of memory", "", "", KILN_ERROR_SYSTEM_FAILED, 0, 0, 0};

kiln_error* error_from(const std::exception& exception) {
  auto error = std::make_unique<OwnedError>();
  const auto* const own = dynamic_cast<const Error*>(&exception);
  error->struct_size = sizeof(kiln_error);
  error->code = static_cast<int>(own != nullptr ? own->code() : ErrorCode::system_failed) + 1;
  error->message_text = exception.what();
  if (const auto* const compile = dynamic_cast<const CompileError*>(&exception)) {
    error->file_text = compile->file();
    error->line = compile->line();
    error->log_text = compile->log();
  } else if (const auto* const driver = dynamic_cast<const DriverError*>(&exception)) {
    error->driver_result = driver->result();
    error->context_lost = driver->context_lost() ? 1 : 0;
  }

  error->message = error->message_text.c_str();
  error->file = error->file_text.c_str();
  error->log = error->log_text.c_str();
  return error.release();
}

}  // namespace

kiln_error* current_error() noexcept try {
  try {
    throw;
  } catch (const std::exception& exception) {
    return error_from(exception);
  } catch (...) {
    return error_from(
        std::runtime_error("a callback or an operation threw something that is no std::exception"));
  }
} catch (const std::bad_alloc&) {
  return &out_of_memory;
}

void throw_if(kiln_error* error) {
  const std::unique_ptr<kiln_error, void (*)(kiln_error*)> owned(error, kiln_error_destroy);
  if (error == nullptr) {
    return;
  }
  if (error->code == KILN_ERROR_DRIVER_FAILED) {
    throw DriverError(error->message, error->driver_result, error->context_lost != 0);
  }
  throw Error(static_cast<ErrorCode>(error->code - 1), error->message);
}

std::vector<std::string> strings_of(const char* const* list) {
  std::vector<std::string> strings;
  for (; list != nullptr && *list != nullptr; ++list) {
    strings.emplace_back(*list);
  }
  return strings;
}

void check_struct_size(std::size_t size) {
  // No struct comes near this size, so a larger one was never initialised.
  constexpr std::size_t largest = 4096;
  if (size == 0 || size > largest || size % sizeof(std::size_t) != 0) {
    fail(ErrorCode::invalid_argument, "struct_size is {}, but must be the sizeof of its struct", size);
  }
}

StreamRef stream_of(kiln_stream_ref stream) {
  auto* const handle = static_cast<CUstream>(stream.handle);
  if (stream.has_device != 0 && (handle == nullptr || handle == CU_STREAM_LEGACY)) {
    return StreamRef::legacy(stream.device);
  }
  return stream.has_device != 0 && handle == CU_STREAM_PER_THREAD ? StreamRef::per_thread(stream.device)
                                                                  : handle;
}

}  // namespace kiln::c_api

kiln_error* kiln_error_create(int32_t code, const char* message) {
  return kiln::c_api::guarded([&] {
    if (code < KILN_ERROR_INVALID_ARGUMENT || code > KILN_ERROR_PEER_FAILED) {
      kiln::fail(kiln::ErrorCode::invalid_argument, "{} is no kiln_error_code", code);
    }
    throw kiln::Error(static_cast<kiln::ErrorCode>(code - 1), &kiln::c_api::required(message, "message"));
  });
}

void kiln_error_destroy(kiln_error* error) {
  if (error != &kiln::c_api::out_of_memory) {
    delete static_cast<kiln::c_api::OwnedError*>(error);
  }
}
