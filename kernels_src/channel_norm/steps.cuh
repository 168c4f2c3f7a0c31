// What batch norm and group norm do with their elements, given the coefficients that merges.cu describes:
//
//     a = (x - mean) * scale + bias + residual        y  = gate(a)
//     e = dy * gate'(a)                               dx = e * scale - offset - (x - mean) * slope
//
// A thread keeps to a pack of channels or, if these come first, to one channel. So its coefficients and its
// sums stay in registers. Each step takes a thread's elements, which are like a `Tile`, and sources for its
// `walk`.
#pragma once

#include "channel_norm/layer.cuh"
#include "common/reduce.cuh"
#include "common/sigmoid.cuh"

namespace kiln {

template <int N>
struct Affine {
  Floats<N> mean;
  Floats<N> scale;
  Floats<N> bias;

  /// Both passes round it alike, so that they agree on its sign.
  template <class... Residual>
  __device__ Floats<N> gate_input(const Floats<N>& x, const Residual&... residual) const {
    const Floats<N> a =
        (x - mean).map([&](float it, int i) { return fmaf(it, scale.values[i], bias.values[i]); });
    return (a + ... + residual);
  }
};

/// Two numbers for each element of a thread's packs, and the count of those packs.
template <int N>
struct Partials {
  Floats<N> first;
  Floats<N> second;
  float count;

  /// For packs that are all of one channel.
  template <class Reduction>
  __device__ Floats<3> merged() const {
    Floats<3> total = Reduction::identity();
#pragma unroll
    for (int i = 0; i < N; ++i) {
      total = Reduction::combine(total, {first.values[i], second.values[i], count});
    }
    return total;
  }
};

/// One of the coefficients, for each element of a thread's packs.
template <class Elements>
__device__ inline auto coefficient_of(const Elements& tile, const CoefficientTable& table,
                                      Coefficient which) {
  constexpr int size = Elements::pack_size;
  const float* const first = &table.at(which, tile.channel());
  return Elements::channels > 1 ? Pack<f32, size>::load(first).to_floats() : Floats<size>::all(*first);
}

template <class Elements>
__device__ inline Affine<Elements::pack_size> affine_of(const Elements& tile, const CoefficientTable& table) {
  return {coefficient_of(tile, table, Coefficient::mean), coefficient_of(tile, table, Coefficient::scale),
          coefficient_of(tile, table, Coefficient::bias)};
}

template <Gate Which, int N>
__device__ inline Floats<N> gated(const Floats<N>& a) {
  return a.map([](float it, int) {
    if constexpr (Which == Gate::silu) {
      return it * sigmoid(it);
    } else {
      return Which == Gate::relu && it < 0 ? 0 : it;
    }
  });
}

template <Gate Which, int N>
__device__ inline Floats<N> through_gate(const Floats<N>& dy, const Floats<N>& a) {
  return a.map([&](float it, int i) {
    if constexpr (Which == Gate::silu) {
      const float open = sigmoid(it);
      return dy.values[i] * open * (1 + it * (1 - open));
    } else {
      return Which == Gate::relu && it <= 0 ? 0 : dy.values[i];
    }
  });
}

/// By Welford's method, on distances from the thread's first element, so that a large mean costs no digits.
template <class Elements, class Source>
__device__ inline Partials<Elements::pack_size> moments_of(const Elements& tile, Source x_rows) {
  using Values = Floats<Elements::pack_size>;
  const Values origin = tile.peek(x_rows);

  Values shift{};
  Values spread{};
  float count = 0;
  tile.walk(
      [&](i64, const Values& x) {
        const Values distance = x - origin - shift;
        const float share = ptx::reciprocal(++count);
        shift = shift + distance * share;
        spread = spread + distance * distance * (1 - share);
      },
      x_rows);
  return {origin + shift, spread, count};
}

/// The sources are of x and of any residual.
template <Gate Which, class Elements, class... Sources>
__device__ inline void normalize(const Elements& tile, const CoefficientTable& table, const Strided<void>& y,
                                 Sources... sources) {
  const auto affine = affine_of(tile, table);
  tile.walk(
      [&](i64 row, const auto&... inputs) { tile.store(y, row, gated<Which>(affine.gate_input(inputs...))); },
      sources...);
}

/// The sums of e and of e * (x - mean), from dy, x and any residual. It calls `use(row, e)` on the way.
template <Gate Which, class Elements, int N, class Use, class... Sources>
__device__ inline Partials<N> gradient_sums_of(const Elements& tile, const Affine<N>& affine, Use use,
                                               Sources... sources) {
  Floats<N> sums{};
  Floats<N> products{};
  float count = 0;
  tile.walk(
      [&](i64 row, const Floats<N>& dy, const Floats<N>& x, const auto&... residual) {
        const Floats<N> e = through_gate<Which>(dy, affine.gate_input(x, residual...));
        sums = sums + e;
        products = products + e * (x - affine.mean);
        ++count;
        use(row, e);
      },
      sources...);
  return {sums, products, count};
}

/// From the same sources.
template <Gate Which, class Elements, class... Sources>
__device__ inline void differentiate(const Elements& tile, const CoefficientTable& table,
                                     const Strided<void>& dx, Sources... sources) {
  const auto affine = affine_of(tile, table);
  const auto offset = coefficient_of(tile, table, Coefficient::offset);
  const auto slope = coefficient_of(tile, table, Coefficient::slope);
  tile.walk(
      [&](i64 row, const auto& dy, const auto& x, const auto&... residual) {
        const auto e = through_gate<Which>(dy, affine.gate_input(x, residual...));
        tile.store(dx, row, e * affine.scale - offset - (x - affine.mean) * slope);
      },
      sources...);
}

}  // namespace kiln
