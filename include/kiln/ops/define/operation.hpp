/// @file
/// The description of an operation, for code that knows it only by name, and the registry of them all.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include <kiln/export.hpp>
#include <kiln/ops/define/plan.hpp>
#include <kiln/stream.hpp>

namespace kiln::ops {

class Call;

/// The type and shape that a caller should give an output.
struct OutputInfo {
  DType dtype;  ///< the usual type, where several are allowed
  Dims shape;   ///< the shape that goes with the other arguments
};

/// All that is derived from an operation's definition. `operation_of` makes it. Each `args` points to the
/// operation's argument struct.
struct Operation {
  std::string_view name;                    ///< the name of its function
  std::string_view summary;                 ///< says what it computes, in a phrase
  std::string_view recorded_as;             ///< its name in a manifest, another operation's, or none
  std::span<const ArgumentSpec> arguments;  ///< in the order in which they are checked
  std::span<const FieldSpec> fields;        ///< what a model fixes
  std::span<const detail::Size> sizes;      ///< the names in the arguments' shapes

  /// Lists what `kiln warm` covers without a manifest, as in "dtype=f32,bf16 cols=768; dtype=f16 cols=64".
  std::string_view common_problems = {};
  bool needs_cublaslt = false;  ///< for `kiln doctor`

  // These are null for an operation that only manifests name.

  /// Makes an argument struct with its defaults on the stack, and passes it to `use` along with `context`.
  void (*with_args)(void (*use)(void* args, void* context), void* context) = nullptr;

  /// Checks the arguments and queues the work.
  void (*run)(Runtime& runtime, const void* args, StreamRef stream) = nullptr;

  /// Returns the scratch memory that `run` needs.
  std::size_t (*workspace_bytes)(Runtime& runtime, const void* args, StreamRef stream) = nullptr;

  /// Describes the output with this index. Outputs may be missing from `args`. Throws if the inputs do not
  /// tell.
  OutputInfo (*output_info)(const void* args, std::size_t argument) = nullptr;

  // These are null for an operation that is recorded as another, and the last two are optional.

  /// Returns every kernel that a call with this problem may launch. A kernel may be listed more than once.
  std::vector<KernelName> (*kernels)(const FieldValues& problem, const Gpu& gpu) = nullptr;

  /// Returns the scratch memory that a preload reserves.
  std::size_t (*usual_scratch_bytes)(const FieldValues& problem, const Gpu& gpu) = nullptr;

  /// Does the rest of a first call's one-time work, during a preload.
  void (*prepare)(const Call& call) = nullptr;
};

/// Returns the shipped operations, followed by the registered ones.
KILN_API std::vector<const Operation*> operations();

/// Returns the operation of this name, or null.
KILN_API const Operation* find_operation(std::string_view name);

/// Lets manifests and the C interface name `operation`, in the whole process. Its code must stay loaded.
/// Registering it again does nothing. Throws if another operation has its name.
KILN_API void register_operation(const Operation& operation);

}  // namespace kiln::ops
