#include "ops/conv/operation.hpp"

#include <algorithm>

#include "core/tensor.hpp"

namespace kiln::ops {

void check_conv_tensors(const CheckedArguments& arguments, DType dtype) {
  constexpr double most = 1 << 30;
  const std::span specs = arguments.operation().arguments;
  for (std::size_t i = 0; i < specs.size(); ++i) {
    if (!specs[i].is_tensor() || !arguments.has_at(i)) {
      continue;
    }
    const Rows& tensor = arguments.rows_at(i);
    if (conv_types.has(tensor.dtype) && tensor.dtype != dtype) {
      refuse(arguments, "{} is {}, but must be f32 or {}, like x", tensor.name, name_of(tensor.dtype),
             name_of(dtype));
    }

    const Dims& shape = tensor.layout->shape();
    const auto side = [&](int axis) { return static_cast<double>(std::max<std::int64_t>(shape[axis], 1)); };
    if (shape.rank() == 4 && std::max(side(0) * side(1) * side(2), side(3)) > most) {
      refuse(arguments, "{} is {}, but can have at most 2^30 pixels and 2^30 channels", tensor.name,
             to_string(shape));
    }
  }
}

}  // namespace kiln::ops
