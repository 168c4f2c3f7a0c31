// The baselines: the driver, called with nothing around it.
#pragma once

#include <string>

#include "cuda/driver.hpp"

namespace kiln::bench {

/// Makes the first GPU's primary context current for good, as a host on the CUDA runtime has it.
inline void enter_primary_context(const cuda::Driver& driver) {
  CUcontext context = nullptr;
  driver.check(driver.primary_retain(&context, 0), "create a context");
  driver.check(driver.context_push(context), "enter the context");
}

inline CUfunction bare_load(const cuda::Driver& driver, const std::string& image, const char* symbol) {
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  CUfunction function = nullptr;
  driver.check(driver.library_load(&library, image.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0),
               "load");
  driver.check(driver.library_get_kernel(&kernel, library, symbol), "find the kernel");
  driver.check(driver.kernel_get_function(&function, kernel), "load the kernel");
  return function;
}

inline void bare_launch(const cuda::Driver& driver, CUfunction function, unsigned threads, CUstream stream,
                        void** arguments, CUlaunchAttribute* attribute = nullptr) {
  const CUlaunchConfig config{1, 1, 1, threads, 1, 1, 0, stream, attribute, attribute != nullptr ? 1U : 0U};
  driver.check(driver.launch(&config, function, arguments, nullptr), "launch");
}

}  // namespace kiln::bench
