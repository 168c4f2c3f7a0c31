// What the operations that take a mask, which broadcasts, have in common.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include <kiln/tensor.hpp>

#include "common/mask_kind.hpp"

namespace kiln {

/// Returns how kernels_src/ spells a kind of mask.
inline std::string template_argument(MaskKind kind) {
  constexpr std::array<std::string_view, 3> names = {"none", "hiding", "additive"};
  return "kiln::MaskKind::" + std::string(names.at(static_cast<std::size_t>(kind)));
}

namespace ops {

/// Returns the size of the axis that lies `back` axes before the last, or 1 if there is none.
inline std::int64_t size_from_end(const Layout& layout, int back) {
  return back < layout.rank() ? layout.shape()[layout.rank() - 1 - back] : 1;
}

/// Returns the stride of the axis that lies `back` axes before the last, or 0 if it broadcasts.
inline std::int64_t stride_from_end(const Layout& layout, int back) {
  return size_from_end(layout, back) > 1 ? layout.strides()[layout.rank() - 1 - back] : 0;
}

}  // namespace ops
}  // namespace kiln
