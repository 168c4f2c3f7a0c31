#include "runtime/shared_binary.hpp"

#include <utility>

namespace kiln::detail {

namespace {

/// The driver's limits, which also account for registers. The limit on dynamic shared memory belongs to the
/// function, so it is raised once, as far as it goes: were it set per launch, threads would lower each
/// other's.
LaunchLimits raise_limits(const cuda::Driver& driver, CUfunction function, const Device& device) {
  constexpr std::string_view action = "prepare a kernel";
  LaunchLimits limits{0, 0, device.max_shared_bytes};
  driver.check(
      driver.function_get_attribute(&limits.max_threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function),
      action);
  driver.check(driver.function_get_attribute(&limits.static_shared_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                                             function),
               action);
  driver.check(driver.function_set_attribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                             limits.max_shared_bytes - limits.static_shared_bytes),
               action);
  return limits;
}

/// Code for an older GPU has no way to wait, and an older driver cannot capture an early start in a graph.
bool can_start_early(const cuda::Driver& driver, CUfunction function) {
  constexpr int first_architecture = 90;
  int architecture = 0;
  driver.check(driver.function_get_attribute(&architecture, CU_FUNC_ATTRIBUTE_PTX_VERSION, function),
               "prepare a kernel");
  return architecture >= first_architecture && driver.version() >= cuda::Version{12, 3};
}

}  // namespace

SharedBinary::SharedBinary(std::shared_ptr<const Binary> binary) : binary_(std::move(binary)) {}

const Resident& SharedBinary::load(const ContextScope& scope, const KernelInfo& kernel, Counters& counters) {
  if (const Resident* const known = residents_.find(
          [&](const Resident& it) { return it.context == scope.id() && it.info == &kernel; })) {
    return *known;
  }

  const Counters::Timer timer(counters, &RuntimeCounters::load_time);
  const cuda::Driver& driver = scope.driver();
  const cuda::RelaxedCapture relaxed(driver);
  const std::string action = "load " + kernel.name;
  const Library& library = library_.get([&] { return Library(driver, binary_->image, action); });

  CUkernel handle = nullptr;
  CUfunction function = nullptr;
  driver.check(driver.library_get_kernel(&handle, library.handle(), kernel.symbol.c_str()), action);
  driver.check(driver.kernel_get_function(&function, handle), action);
  return residents_.add({scope.id(), &kernel, function, raise_limits(driver, function, scope.device()),
                         can_start_early(driver, function)});
}

SharedBinary::Library::Library(const cuda::Driver& driver, const std::string& image, std::string_view action)
    : driver_(driver) {
  // c_str(), because PTX must end in a null.
  driver.check(driver.library_load(&handle_, image.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0),
               action);
}

SharedBinary::Library::~Library() {
  if (cuda::Driver::usable()) {
    const cuda::RelaxedCapture relaxed(driver_);
    driver_.library_unload(handle_);
  }
}

}  // namespace kiln::detail
