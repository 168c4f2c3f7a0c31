/// @file
/// The result of a compile: a binary, its kernels and their parameters.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace kiln {

/// How a kernel parameter is passed. The values are stored in cache entries.
enum class ParameterKind {
  unknown = 0,  ///< the binary and its names do not tell, so only the size is checked
  pointer = 1,
  integer = 2,  ///< also bool and enumerations
  floating = 3,
  structure = 4,
  pointer_or_integer = 5,  ///< 64 bits whose type is hidden behind a name
};

/// One parameter of a kernel.
struct Parameter {
  ParameterKind kind = ParameterKind::unknown;
  std::size_t size = 0;
  std::string type;  ///< for messages, such as "const float*"

  bool operator==(const Parameter&) const = default;
};

/// What the compiler reports about a kernel. Registers and memory are 0 for PTX, which is not yet assembled.
struct KernelInfo {
  std::string name;    ///< as `Program::kernel` takes it
  std::string symbol;  ///< as the driver takes it
  std::vector<Parameter> parameters;
  int max_threads = 0;  ///< from `__launch_bounds__`, or 0
  int registers = 0;
  int shared_bytes = 0;  ///< static shared memory
  int stack_bytes = 0;
  int spill_store_bytes = 0;
  int spill_load_bytes = 0;

  bool operator==(const KernelInfo&) const = default;
};

/// The result of one compile.
struct Binary {
  std::string image;  ///< a cubin, or PTX text for a `compute_` target
  std::vector<KernelInfo> kernels;
  std::string warnings;

  /// The source's kernel templates, each as in "template <class T> ns::scale". They compile when they are
  /// named.
  std::vector<std::string> templates = {};

  bool operator==(const Binary&) const = default;
};

}  // namespace kiln
