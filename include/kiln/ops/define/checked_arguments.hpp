/// @file
/// The checked arguments of a call, for code that serves any operation.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include <kiln/export.hpp>
#include <kiln/ops/define/operation.hpp>
#include <kiln/ops/define/rows.hpp>

namespace kiln::detail {
template <class Op>
class QuickCheck;
}

namespace kiln::ops {

/// The part of `Checked` that is the same for every operation. It refers to the arguments, and must not
/// outlive them.
class KILN_API CheckedArguments {
 public:
  /// Returns the description of the operation.
  [[nodiscard]] const Operation& operation() const noexcept { return *operation_; }

  /// Returns the name with which messages begin.
  [[nodiscard]] std::string_view caller() const noexcept { return caller_; }

  /// Returns the argument struct.
  [[nodiscard]] const void* untyped_args() const noexcept { return args_; }

  /// Says whether the argument with this index is given.
  [[nodiscard]] bool has_at(std::size_t argument) const { return (given_ >> argument & 1U) != 0; }

  /// Returns the argument with this index, which must be in device memory. A list has only its name and type.
  [[nodiscard]] const Rows& rows_at(std::size_t argument) const { return rows_[argument].value; }

  /// Returns a mask with a bit for each argument that has bytes in device memory, lists aside.
  [[nodiscard]] std::uint32_t in_memory() const noexcept { return in_memory_; }

  /// Returns a mask with a bit for each tensor whose strides the kernel does not take.
  [[nodiscard]] std::uint32_t needs_copy() const noexcept { return needs_copy_; }

  /// Throws `invalid_argument`, with the caller's name before `reason`.
  [[noreturn]] void refuse(std::string_view reason) const;

 protected:
  /// Makes no check yet.
  CheckedArguments(const Operation& operation, const void* args, std::string_view caller) noexcept
      : operation_(&operation), args_(args), caller_(caller) {}

  /// Checks all arguments in device memory the general way, and lets required outputs be missing.
  void check_without_outputs();

  /// Describes an output from the sizes that are known.
  [[nodiscard]] OutputInfo output_info(std::size_t argument);

  /// Throws unless the argument with this index is given.
  void require_at(std::size_t argument) const;

  /// Fixes the axes of the group with this index.
  void set_shape_at(std::size_t index, const Dims& shape);

  /// Returns the size with this index.
  [[nodiscard]] detail::Size& size_at(std::size_t index) { return sizes_[index].value; }

  /// Returns the size with this index.
  [[nodiscard]] const detail::Size& size_at(std::size_t index) const { return sizes_[index].value; }

 private:
  friend class ShapeMatcher;
  template <class Op>
  friend class detail::QuickCheck;

  /// Holds a T that is not initialised, because zeroing all of them would take as long as the checks.
  template <class T>
  union Slot {
    Slot() noexcept {}  // NOLINT(modernize-use-equals-default): that would be deleted
    T value;
  };

  [[noreturn]] void refuse_setting(std::size_t index) const;
  void check_in_memory(std::size_t index, bool may_be_missing);
  bool find_rows(std::size_t index);
  void check_type(std::size_t index) const;
  void check_layout(std::size_t index);
  void check_overlaps(std::size_t index);

  const Operation* operation_;
  const void* args_;
  std::string_view caller_;
  std::uint32_t given_ = 0;
  std::uint32_t in_memory_ = 0;
  std::uint32_t written_ = 0;
  std::uint32_t needs_copy_ = 0;
  std::array<Slot<detail::Size>, detail::max_sizes> sizes_;
  std::array<Slot<std::array<std::int64_t, Dims::max_rank>>, detail::max_sizes> fixed_shapes_;
  std::array<Slot<Rows>, max_arguments> rows_;
};

}  // namespace kiln::ops
