#pragma once

#include <stdexcept>
#include <string>

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include "harness/device/interface.hpp"

namespace harness {

/// A kernel's "cubin", which is a shared library for this CPU, loaded from memory.
class Library {
 public:
  explicit Library(const std::string& image) : file_(memfd_create("kernel", MFD_CLOEXEC)) {
    if (write(file_, image.data(), image.size()) == std::ssize(image)) {
      // The descriptor stays open, because the loader takes a path that it has seen for the same library.
      handle_ = dlopen(("/proc/self/fd/" + std::to_string(file_)).c_str(), RTLD_NOW | RTLD_LOCAL);
    }
    if (handle_ == nullptr) {
      const char* const reason = dlerror();
      close(file_);
      throw std::runtime_error(reason != nullptr ? reason : "cannot hold a kernel in memory");
    }
  }

  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;

  ~Library() {
    dlclose(handle_);
    close(file_);
  }

  [[nodiscard]] const Entry& entry(const std::string& symbol) const {
    return *static_cast<const Entry*>(dlsym(handle_, symbol.c_str()));
  }

 private:
  int file_;
  void* handle_ = nullptr;
};

}  // namespace harness
