// What the operations that take a mask, which broadcasts, have in common.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "common/mask_kind.hpp"
#include "ops/common/broadcast.hpp"

namespace kiln {

/// Returns how kernels_src/ spells a kind of mask.
inline std::string template_argument(MaskKind kind) {
  constexpr std::array<std::string_view, 3> names = {"none", "hiding", "additive"};
  return "kiln::MaskKind::" + std::string(names.at(static_cast<std::size_t>(kind)));
}

}  // namespace kiln
