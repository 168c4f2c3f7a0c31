#include "device/loaded_binary.hpp"

#include <string>
#include <vector>

#include "compile/output/cubin.hpp"
#include "compile/output/kernel_names.hpp"
#include "compile/output/ptx.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "cuda/profiler_range.hpp"
#include "platform/exit.hpp"

namespace kiln::detail {
namespace {

/// Returns the driver's limits, which also account for registers. The limit on dynamic shared memory is
/// raised once, as far as it goes. It belongs to the function, so threads that set it per launch would undo
/// each other.
LaunchLimits raise_limits(const cuda::Driver& driver, CUfunction function, const Device& device) {
  const auto set = [&](CUfunction_attribute attribute, int value) {
    driver.check(driver.function_set_attribute(function, attribute, value), "prepare a kernel");
  };

  const LaunchLimits limits{function_attribute(driver, function, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
                            function_attribute(driver, function, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES),
                            device.max_shared_bytes, device.has_clusters()};
  set(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, limits.max_dynamic_bytes());
  if (limits.has_clusters) {
    set(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
  }
  return limits;
}

/// Code from before sm_90 has no way to wait, and an older driver cannot capture an early start in a graph.
bool can_start_early(const cuda::Driver& driver, CUfunction function) {
  return function_attribute(driver, function, CU_FUNC_ATTRIBUTE_PTX_VERSION) >= 90 &&
         driver.version() >= cuda::Version{12, 3};
}

std::vector<std::string_view> variables_in(std::string_view image) {
  const auto symbols = compile::read_cubin_symbols(image);
  if (!symbols) {
    return compile::read_ptx_variables(image);
  }
  std::vector<std::string_view> variables;
  for (const compile::CubinSymbol& symbol : *symbols) {
    if (symbol.is_variable) {
      variables.push_back(symbol.name);
    }
  }
  return variables;
}

std::string symbol_of_variable(std::string_view image, std::string_view name) {
  std::vector<std::string> names;
  std::vector<std::string> matches;
  for (const std::string_view symbol : variables_in(image)) {
    names.push_back(compile::variable_name(std::string(symbol)));
    if (names.back() == name || symbol == name) {
      matches.emplace_back(symbol);
    }
  }

  if (matches.size() > 1) {
    fail(ErrorCode::unknown_variable, "several variables are called '{}', so name one by its symbol: {}",
         name, join(matches, ", "));
  }
  if (matches.empty()) {
    fail(ErrorCode::unknown_variable, "the kernel's binary has no variable '{}'. {}", name,
         names.empty() ? "It has none at all"
                       : formatted("Did you mean '{}'?", nearest_word(name, {names.begin(), names.end()})));
  }
  return matches.front();
}

}  // namespace

int function_attribute(const cuda::Driver& driver, CUfunction function, CUfunction_attribute attribute) {
  int value = 0;
  driver.check(driver.function_get_attribute(&value, attribute, function), "query a kernel");
  return value;
}

const LoadedKernel& LoadedBinary::load(const ContextScope& scope, const KernelInfo& kernel,
                                       Counters& counters) {
  if (const LoadedKernel* const known = loaded_kernels_.find(
          [&](const LoadedKernel& it) { return it.context == scope.id() && it.info == &kernel; })) {
    return *known;
  }

  const platform::ExitDelay delay;
  const Counters::Timer timer(counters, &RuntimeCounters::load_time);
  const cuda::Driver& driver = scope.driver();
  const cuda::RelaxedCapture relaxed(driver);
  const std::string action = "load " + kernel.name;
  const cuda::ProfilerRange range(action);
  const Library& library = library_.get([&] {
    const char* const image = binary_->image.c_str();  // PTX must end in a null.
    CUlibrary loaded = nullptr;
    driver.check(driver.library_load(&loaded, image, nullptr, nullptr, 0, nullptr, nullptr, 0), action);
    return Library(loaded, {&driver});
  });

  CUkernel handle = nullptr;
  CUfunction function = nullptr;
  driver.check(driver.library_get_kernel(&handle, library.get(), kernel.symbol.c_str()), action);
  driver.check(driver.kernel_get_function(&function, handle), action);
  return loaded_kernels_.add({scope.id(), this, &kernel, function,
                              raise_limits(driver, function, scope.device()),
                              can_start_early(driver, function)});
}

std::span<std::byte> LoadedBinary::find_variable(const ContextScope& scope, std::string_view name) const {
  const std::string symbol = symbol_of_variable(binary_->image, compile::normalise_kernel_name(name));
  const cuda::Driver& driver = scope.driver();
  const cuda::RelaxedCapture relaxed(driver);
  CUlibrary library = library_.peek()->get();

  CUdeviceptr address = 0;
  std::size_t size = 0;
  if (driver.library_get_global(&address, &size, library, symbol.c_str()) != CUDA_SUCCESS) {
    driver.check(driver.library_get_managed(&address, &size, library, symbol.c_str()),
                 formatted("find the variable {}", name));
  }
  return {reinterpret_cast<std::byte*>(address), size};
}

void LoadedBinary::UnloadLibrary::operator()(CUlibrary library) const {
  if (cuda::Driver::usable()) {
    const cuda::RelaxedCapture relaxed(*driver);
    driver->library_unload(library);
  }
}

}  // namespace kiln::detail
