// Declares a `Dropout`, or a seed alone, among an operation's arguments, and hands it to a kernel.
#pragma once

#include <array>
#include <cmath>

#include <kiln/ops/define.hpp>
#include <kiln/ops/dropout.hpp>

#include "common/dropout_params.hpp"

namespace kiln::ops {

/// Declares the members `seed`, `offset` and `random_state` of `Holder`, to which `Path` leads from the
/// argument struct.
template <class Holder, auto... Path>
inline constexpr std::array random_arguments = {
    setting<Path..., &Holder::seed>("seed"),
    setting<Path..., &Holder::offset>("offset"),
    input<Path..., &Holder::random_state>(
        "random_state", {.shape = "2", .match = Match::count, .types = DType::i64, .optional = true}),
};

template <class Holder>
RandomParams random_params(const Holder& holder) {
  return {static_cast<const long long*>(holder.random_state.data()), holder.seed, holder.offset};
}

/// `Path` leads from the argument struct to its `Dropout`.
template <auto... Path>
inline constexpr auto dropout_arguments =
    concatenate(std::array{setting<Path..., &Dropout::chance>("dropout", range::fraction)},
                random_arguments<Dropout, Path...>);

inline constexpr FieldSpec dropout_field =
    flag_field("dropout", {.fallback = "false", .meaning = "whether dropout is above 0"});

inline DropoutParams dropout_params(const Dropout& dropout) {
  constexpr float draws = 1U << dropout_bits;
  const float dropped = std::round(dropout.chance * draws);
  const float kept = 1 - dropped / draws;
  return {.random = random_params(dropout),
          .dropped_below = static_cast<unsigned>(dropped),
          .kept_share = kept,
          .kept_scale = kept > 0 ? 1 / kept : 0};
}

}  // namespace kiln::ops
