#pragma once

#include <memory>
#include <string>

#include <kiln/binary.hpp>

#include "core/growing_list.hpp"
#include "core/lazy.hpp"
#include "runtime/counters.hpp"
#include "runtime/gpus.hpp"
#include "runtime/launch_check.hpp"

namespace kiln::detail {

class SharedBinary;

/// A kernel as loaded into one context.
struct Resident {
  ContextId context;
  const SharedBinary* binary;
  const KernelInfo* info;  ///< within that
  CUfunction function;
  LaunchLimits limits;
  bool can_start_early;
};

/// A binary in memory. It is given to the driver once, as a library that serves every context. Thread-safe.
class SharedBinary {
 public:
  explicit SharedBinary(std::shared_ptr<const Binary> binary);

  [[nodiscard]] const Binary& binary() const { return *binary_; }

  /// Loads one of its own `kernels` into the scope's context, unless it is there. The driver must outlive
  /// this object.
  const Resident& load(const ContextScope& scope, const KernelInfo& kernel, Counters& counters);

  struct DeviceBytes {
    void* data;
    std::size_t size;
  };

  /// Of a binary that is loaded. Throws if it has none of this name, or several.
  [[nodiscard]] DeviceBytes find_variable(const ContextScope& scope, std::string_view name) const;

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

  std::shared_ptr<const Binary> binary_;
  Lazy<Library> library_;
  GrowingList<Resident> residents_;
};

}  // namespace kiln::detail
