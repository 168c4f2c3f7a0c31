#pragma once

#include <type_traits>

#include "support/fixture.hpp"

namespace kiln::test {

/// For tests of bad arguments. These are checked before the driver is needed, and no pointer is followed.
class CheckTest : public RuntimeTest {
 protected:
  static testing::AssertionResult refused(std::string_view operation, const std::function<void()>& call,
                                          std::string_view message) {
    return fails(call, ErrorCode::invalid_argument, {std::string(operation) + ": ", message});
  }

  /// `args` with one field changed.
  template <class Args, class Field>
  static Args with(Args args, Field Args::* field, const std::type_identity_t<Field>& value) {
    args.*field = value;
    return args;
  }

  // A tensor that starts so many floats into `memory`.
  Tensor at(int offset, const Dims& shape) { return {&memory.at(offset), shape}; }
  Tensor at(int offset, const Dims& shape, const Dims& strides) {
    return {&memory.at(offset), shape, strides};
  }
  Tensor at(int offset, DType dtype, const Dims& shape) { return {&memory.at(offset), dtype, shape}; }

  std::vector<float> memory = std::vector<float>(1000);
};

}  // namespace kiln::test
