// The arithmetic of strides: whether a tensor amounts to rows, and which bytes it reaches.
#pragma once

#include <kiln/ops/define/rows.hpp>

namespace kiln::ops {

/// Sets the rows, columns and stride of `tensor`, whose columns start at the axis `first_column`. Returns
/// whether its strides really make such rows.
bool merge_into_rows(Rows& tensor, int first_column);

/// Sets the lowest and highest byte of a tensor that has elements.
void find_bounds(Rows& tensor);

}  // namespace kiln::ops
