// Declares a `Dropout` among an operation's arguments, and hands it to a kernel.
#pragma once

#include <array>
#include <cmath>

#include <kiln/ops/define.hpp>
#include <kiln/ops/dropout.hpp>

#include "common/dropout_params.hpp"

namespace kiln::ops {

/// `Path` leads from the argument struct to its `Dropout`.
template <auto... Path>
inline constexpr std::array dropout_arguments = {
    setting<Path..., &Dropout::chance>("dropout", range::fraction),
    setting<Path..., &Dropout::seed>("seed"),
    setting<Path..., &Dropout::offset>("offset"),
    input<Path..., &Dropout::random_state>(
        "random_state", {.shape = "2", .match = Match::count, .types = DType::i64, .optional = true}),
};

inline constexpr FieldSpec dropout_field =
    flag_field("dropout", {.fallback = "false", .meaning = "whether dropout is above 0"});

inline DropoutParams dropout_params(const Dropout& dropout) {
  constexpr float draws = 1U << dropout_bits;
  const float dropped = std::round(dropout.chance * draws);
  const float kept = 1 - dropped / draws;
  return {.state = static_cast<const long long*>(dropout.random_state.data()),
          .seed = dropout.seed,
          .offset = dropout.offset,
          .dropped_below = static_cast<unsigned>(dropped),
          .kept_share = kept,
          .kept_scale = kept > 0 ? 1 / kept : 0};
}

}  // namespace kiln::ops
