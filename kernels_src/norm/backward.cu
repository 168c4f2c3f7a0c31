// Layer norm and RMS norm, backward. With n the normalised row and g = dy * weight:
//
//     layer:  dx = r * (g - mean(g) - n * mean(g * n)) + dsum      dweight = sum over rows of dy * n
//     RMS:    dx = r * (g - n * mean(g * n)) + dsum                dbias   = sum over rows of dy
//
// Each team walks over many rows, and each of its threads keeps the sums for its own columns in registers;
// column_sum then adds up the teams. That leaves no registers for the rows. So a team asks for its next row
// to be brought into L2 while it works, and its second pass over a row reads it again, from L1.
//
// The host makes the number of teams a multiple of the pack size. All rows of one team are then aligned
// alike, and a thread owns the same columns in each, whatever the width.
#include "common/reduce.cuh"
#include "common/row.cuh"
#include "norm/params.hpp"

namespace kiln {

/// Sums over rows for a thread's columns. Without slots they are kept in the team's row of partial sums.
template <class Layout>
class ColumnSums {
 public:
  __device__ ColumnSums(float* partials, const Share<Layout>& share) : partials_(partials) {
    if constexpr (Layout::slots == 0) {
      share.for_each_pack([&](auto piece) { piece.store_anywhere(partials_, piece.zeros()); });
    }
  }

  __device__ void add(const Piece<1, true>& piece, const Floats<1>& terms) {
    sums_.edge[piece.slot] = sums_.edge[piece.slot] + terms;
  }

  __device__ void add(const typename Share<Layout>::BodyPiece& piece,
                      const Floats<Layout::pack_size>& terms) {
    if constexpr (Layout::slots > 0) {
      sums_.packs[piece.slot] = sums_.packs[piece.slot] + terms;
    } else {
      piece.store_anywhere(partials_, piece.template load<Access::plain>(partials_) + terms);
    }
  }

  __device__ void flush(const Share<Layout>& share) const {
    if constexpr (Layout::slots > 0) {
      share.for_each_pack([&](auto piece) { piece.store_anywhere(partials_, sums_.packs[piece.slot]); });
    }
    share.for_each_edge([&](auto piece) { piece.store(partials_, sums_.edge[piece.slot]); });
  }

 private:
  float* partials_;
  PerPiece<Layout, Floats<Layout::pack_size>, Floats<1>> sums_{};
};

/// Stands in where a gradient is not wanted.
struct NoSums {
  template <class... Ignored>
  __device__ explicit NoSums(const Ignored&... /*ignored*/) {}
  template <class... Ignored>
  __device__ void add(const Ignored&... /*ignored*/) const {}
  template <class... Ignored>
  __device__ void flush(const Ignored&... /*ignored*/) const {}
};

template <bool Wanted, class Layout>
__device__ inline auto make_sums(float* partials, const Share<Layout>& share) {
  if constexpr (Wanted) {
    return ColumnSums<Layout>(partials, share);
  } else {
    return NoSums();
  }
}

/// A weight that can be divided by: at least `eps` in magnitude, and positive if it was zero.
__device__ inline float away_from_zero(float weight, float eps) {
  return weight < 0 ? fminf(weight, -eps) : fmaxf(weight, eps);
}

/// S, W, Y and X are the types of the saved tensor, of the parameters, of dy, and of dx and dsum. `Gradients`
/// counts the parameter gradients: none, dweight, or dbias too.
template <Norm Kind, Saved From, class S, class W, class Y, class X, bool HasWeight, bool HasBias,
          bool HasDsum, int Gradients, i64 Cols, class Layout>
__global__ void __launch_bounds__(Layout::block_threads, norm_backward_threads / Layout::block_threads)
    norm_backward(const NormBackwardParams params) {
  const i64 team = Layout::team(Cols);
  if (team >= params.teams) {
    return;
  }

  const Share<Layout> share(Cols, static_cast<X*>(params.dx) + team * params.dx_stride);
  auto dweight = make_sums<(Gradients > 0)>(params.partials + team * Cols, share);
  auto dbias = make_sums<(Gradients > 1)>(params.partials + (params.teams + team) * Cols, share);

  int round = 0;
  for (i64 row = team; row < params.rows; row += params.teams) {
    const Y* const dy_row = static_cast<const Y*>(params.dy) + row * params.dy_stride;
    const S* const saved = static_cast<const S*>(params.saved) + row * params.saved_stride;
    const X* const dsum = static_cast<const X*>(params.dsum) + row * params.dsum_stride;
    X* const dx = static_cast<X*>(params.dx) + row * params.dx_stride;
    const float mean = Kind == Norm::layer && From == Saved::input ? params.mean[row] : 0.0F;
    const float r = params.rstd[row];

    // Calls `visit(piece, n, dy, g)` for each piece.
    const auto pass = [&](auto visit) {
      share.for_each([&](auto piece) {
        const auto dy = piece.template load<Access::plain>(dy_row);
        auto n = piece.template load<Access::plain>(saved);
        auto g = dy;
        if constexpr (From == Saved::input) {
          n = (n - mean) * r;
        } else if constexpr (HasBias) {
          n = n - piece.template load<Access::plain>(static_cast<const W*>(params.bias));
        }
        if constexpr (HasWeight) {
          const auto weight = piece.template load<Access::plain>(static_cast<const W*>(params.weight));
          g = dy * weight;
          if constexpr (From == Saved::output) {
            n = n.map([&](float value, int i) {
              return __fdividef(value, away_from_zero(weight.values[i], params.eps));
            });
          }
        }
        visit(piece, n, dy, g);
      });
    };

    Floats<2> means{};
    pass([&](auto piece, auto n, auto dy, auto g) {
      means = means + Floats<2>{Kind == Norm::layer ? g.sum() : 0.0F, (g * n).sum()};
      dweight.add(piece, dy * n);
      dbias.add(piece, dy);
    });

    if (Layout::slots > 0 && row + params.teams < params.rows) {
      share.for_each_pack([&](auto piece) {
        piece.prefetch(dy_row + params.teams * params.dy_stride);
        piece.prefetch(saved + params.teams * params.saved_stride);
        if constexpr (HasDsum) {
          piece.prefetch(dsum + params.teams * params.dsum_stride);
        }
      });
    }
    means = team_sum<Layout>(means, Cols, round++) * (1.0F / Cols);

    pass([&](auto piece, auto n, auto, auto g) {
      auto result = (g - means.values[0] - n * means.values[1]) * r;
      if constexpr (HasDsum) {
        result = result + piece.template load<Access::plain>(dsum);
      }
      piece.store(dx, result);
    });
  }

  dweight.flush(share);
  dbias.flush(share);
}

}  // namespace kiln
