#include "runtime/shared_binary.hpp"

#include <utility>

namespace kiln::detail {

SharedBinary::SharedBinary(Binary binary) : binary_(std::move(binary)) {}

CUfunction SharedBinary::load(const cuda::Driver& driver, const KernelInfo& kernel) {
  const std::string action = "load " + kernel.name;
  const Library& library = library_.get([&] { return Library(driver, binary_.image, action); });

  CUkernel handle = nullptr;
  CUfunction function = nullptr;
  driver.check(driver.library_get_kernel(&handle, library.handle(), kernel.symbol.c_str()), action);
  driver.check(driver.kernel_get_function(&function, handle), action);
  return function;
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
