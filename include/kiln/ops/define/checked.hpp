/// @file
/// The arguments of one call, after they have passed the checks that their declarations ask for.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include <kiln/ops/define/checked_arguments.hpp>
#include <kiln/ops/define/quick_check.hpp>

namespace kiln::ops {

template <class Op>
const Operation& operation_of();

/// The checked arguments of a call of `Op`. Checking needs no GPU, and allocates nothing unless it fails.
template <class Op>
class Checked : public CheckedArguments {
 public:
  using Args = Op::Args;                                             ///< the operation's argument struct
  using ArgumentName = detail::NameIn<Op, detail::Named::argument>;  ///< an argument's name, as a literal
  using SizeName = detail::NameIn<Op, detail::Named::size>;          ///< a size's name, without its "..."

  /// Throws `invalid_argument` at the first fault. An operation that is made of others passes its own name as
  /// the `caller`.
  explicit Checked(const Args& args, std::string_view caller = Op::name) : Checked(&args, caller) {
    detail::QuickCheck<Op>(*this).check_memory(problem.values);
    if constexpr (requires { Op::check(*this); }) {
      Op::check(*this);
    }
  }

  /// The arguments must outlive their check.
  explicit Checked(Args&& args, std::string_view caller = {}) = delete;

  /// Describes the output with this index, which `args` need not have yet.
  static OutputInfo describe_output(const Args& args, std::size_t argument) {
    Checked inputs(&args, Op::name);
    inputs.check_without_outputs();
    return inputs.output_info(argument);
  }

  /// Returns the argument struct.
  [[nodiscard]] const Args& args() const noexcept { return *static_cast<const Args*>(untyped_args()); }

  /// Reaches the members of the argument struct.
  const Args* operator->() const noexcept { return &args(); }

  /// Returns an argument that is in device memory.
  const Rows& operator[](ArgumentName argument) const { return rows_at(argument.index); }

  /// Returns an argument in device memory, for code that several operations share. It is left out in an
  /// operation that does not declare it.
  [[nodiscard]] const Rows& if_declared(detail::NameIfIn<Op, detail::Named::argument> argument) const {
    return argument.index >= 0 ? rows_at(static_cast<std::size_t>(argument.index)) : absent;
  }

  /// Says whether an argument in device memory is given, or whether a setting is not 0.
  [[nodiscard]] bool has(ArgumentName argument) const { return has_at(argument.index); }

  /// Throws unless an argument is given.
  void require(ArgumentName argument) const { require_at(argument.index); }

  /// Returns a size, or the product of a group of axes. It is -1 if no tensor that has it is given.
  [[nodiscard]] std::int64_t size(SizeName size) const { return size_at(size.index).elements; }

  /// Lets `Op::find_sizes` fix the size of one axis, or the product of a group.
  void set_size(SizeName size, std::int64_t elements) { size_at(size.index).elements = elements; }

  /// Sets a size to `count()`, for code that several operations share. If no shape has it, nothing is called.
  template <class Count>
  void set_size_if_declared(detail::NameIfIn<Op, detail::Named::size> size, Count count) {
    if (size.index >= 0) {
      size_at(static_cast<std::size_t>(size.index)).elements = count();
    }
  }

  /// Lets `Op::find_sizes` say how many axes a group has, as it must if a shape has two unknown groups.
  void set_rank(SizeName size, int rank) { size_at(size.index).rank = rank; }

  /// Lets `Op::find_sizes` fix all axes of a group, as for an output whose axes come from several inputs.
  void set_shape(SizeName size, const Dims& shape) { set_shape_at(size.index, shape); }

  Problem<Op> problem;  ///< what the call is planned from and recorded as

 private:
  static constexpr Rows absent = {};

  /// Checks the settings, and finds the sizes that do not come from the shapes.
  Checked(const Args* args, std::string_view caller) : CheckedArguments(operation_of<Op>(), args, caller) {
    detail::QuickCheck<Op>(*this).check_settings();
    if constexpr (requires { Op::find_sizes(*this); }) {
      Op::find_sizes(*this);
    }
  }
};

}  // namespace kiln::ops
