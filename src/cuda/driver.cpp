#include "cuda/driver.hpp"

#include <cstdlib>
#include <mutex>

#include "core/fail.hpp"
#include "cuda/library_names.hpp"
#include "platform/exit.hpp"
#include "platform/library_hooks.hpp"
#include "platform/process.hpp"
#include "platform/shared_library.hpp"

namespace kiln::cuda {
namespace {

constexpr Version oldest_driver{12, 0};
constexpr std::string_view install_advice = "Install NVIDIA driver 525 or later";

/// Says whether the driver refuses all work in the context after this error.
bool loses_context(CUresult result) {
  // The headers of older toolkits lack these two.
  constexpr int contained = 226;
  constexpr int tensor_memory_leak = 721;

  switch (static_cast<int>(result)) {
    case contained:
    case tensor_memory_leak:
    case CUDA_ERROR_MPS_CLIENT_TERMINATED:
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_CONTEXT_IS_DESTROYED:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_EXTERNAL_DEVICE:
      return true;
    default:
      return false;
  }
}

std::string_view advice_for(CUresult result) {
  if (result == CUDA_ERROR_CONTEXT_IS_DESTROYED) {
    return ". The context is lost: it was destroyed or reset, and so were its streams and memory";
  }
  if (loses_context(result)) {
    return ". The context is lost, perhaps to an earlier kernel, and the process must be restarted. "
           "compute-sanitizer can find that kernel";
  }
  if (result == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED) {
    return ". This cannot be done during graph capture: load each kernel, or call each operation once, first";
  }
  return {};
}

}  // namespace

constinit std::atomic<Driver::Phase> Driver::process_phase{Phase::running};

Driver::Driver() {
  require_usable();
  const platform::ExitDelay delay;
  resolve_functions();
  platform::require_not_exiting();
  initialise();
  watch_process();
}

std::optional<platform::SharedLibrary> Driver::open_library(const std::filesystem::path& path,
                                                            std::string& reason) {
  // This handler comes before those that the library has registered already, if the host has started it.
  static std::once_flag once;
  std::call_once(once, [] { std::atexit(shut_down); });
  return platform::open_with_exit_guard(path, shut_down, reason);
}

void Driver::shut_down() {
  platform::begin_exit();
  process_phase = Phase::exiting;
}

void Driver::resolve_functions() {
  std::string reason;
  const auto library = open_library(driver_file, reason);
  if (!library) {
    fail(ErrorCode::no_driver,
         "the NVIDIA driver was not found ({}). {}; a container must also be given the GPU", reason,
         install_advice);
  }

  const char* missing = nullptr;
  const auto resolve = [&]<class Function>(Function& function, const char* symbol) {
    function = reinterpret_cast<Function>(library->find(symbol));
    missing = function == nullptr ? symbol : missing;
  };
#define KILN_RESOLVE(member, symbol, Type) resolve(member, symbol);
  KILN_DRIVER_FUNCTIONS(KILN_RESOLVE)
#undef KILN_RESOLVE
  encode_tensor_map =
      reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(library->find("cuTensorMapEncodeTiled"));

  // An old driver lacks functions too, but its version is the better explanation.
  int number = 0;
  if (get_version != nullptr && get_version(&number) == CUDA_SUCCESS) {
    version_ = Version::decode(number);
    if (version_ < oldest_driver) {
      fail(ErrorCode::no_driver, "the NVIDIA driver supports CUDA {}, but kiln needs {}. {}", version_.text(),
           oldest_driver.text(), install_advice);
    }
  }
  if (missing != nullptr) {
    fail(ErrorCode::no_driver, "{} has no {}. {}", driver_file, missing, install_advice);
  }
}

void Driver::initialise() const {
  switch (const CUresult result = init(0)) {
    case CUDA_SUCCESS:
      return;
    case CUDA_ERROR_NO_DEVICE:
      fail(ErrorCode::no_device, "the NVIDIA driver shows no GPU. Check CUDA_VISIBLE_DEVICES and nvidia-smi");
    case CUDA_ERROR_STUB_LIBRARY:
      fail(ErrorCode::no_driver, "{} is the toolkit's stub. Take its `stubs` folder off the loader's path",
           driver_file);
    default:
      fail(ErrorCode::no_driver,
           "the NVIDIA driver cannot start: {}. Check nvidia-smi, and that this process was not forked from "
           "one that had used CUDA",
           describe(result));
  }
}

/// cuInit may load further libraries, whose exit handlers `open_library` does not see. A handler that is
/// registered after them runs first.
void Driver::watch_process() {
  static std::once_flag once;
  std::call_once(once, [] {
    platform::after_fork([] { process_phase = Phase::forked; });
    std::atexit(shut_down);
  });
}

void Driver::raise_unusable() {
  if (process_phase == Phase::forked) {
    fail(ErrorCode::shut_down,
         "CUDA cannot be used in a process that was forked after CUDA started. Fork before the first launch, "
         "or start the child with exec");
  }
  fail(ErrorCode::shut_down, "CUDA cannot be used any more, because the process is exiting");
}

void Driver::raise(CUresult result, std::string_view action) const {
  throw DriverError(formatted("cannot {}: {}{}", action, describe(result), advice_for(result)), result,
                    loses_context(result));
}

void Driver::destroy_in(CUcontext context, ContextId id, const std::function<void()>& destroy) const {
  ContextId current = 0;
  if (usable() && context_get_id(context, &current) == CUDA_SUCCESS && current == id &&
      context_push(context) == CUDA_SUCCESS) {
    const RelaxedCapture relaxed(*this);
    destroy();
    context_pop(&context);
  }
}

std::string Driver::describe(CUresult result) const {
  const char* name = nullptr;
  const char* meaning = nullptr;
  if (get_error_name(result, &name) != CUDA_SUCCESS || get_error_string(result, &meaning) != CUDA_SUCCESS) {
    return formatted("CUDA error {}", static_cast<int>(result));
  }
  return formatted("{} ({})", name, meaning);
}

}  // namespace kiln::cuda
