#pragma once

#include <string>

#include <kiln/binary.hpp>

#include "core/lazy.hpp"
#include "cuda/driver.hpp"

namespace kiln::detail {

/// A binary in memory. It is given to the driver once, as a library that serves every context.
class SharedBinary {
 public:
  explicit SharedBinary(Binary binary);

  [[nodiscard]] const Binary& binary() const { return binary_; }

  /// Loads one of its kernels into the current context. `driver` must outlive this object.
  CUfunction load(const cuda::Driver& driver, const KernelInfo& kernel);

 private:
  class Library {
   public:
    Library(const cuda::Driver& driver, const std::string& image, std::string_view action);
    Library(const Library&) = delete;
    Library& operator=(const Library&) = delete;
    ~Library();

    [[nodiscard]] CUlibrary handle() const { return handle_; }

   private:
    const cuda::Driver& driver_;
    CUlibrary handle_ = nullptr;
  };

  Binary binary_;
  Lazy<Library> library_;
};

}  // namespace kiln::detail
