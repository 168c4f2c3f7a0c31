// These kernels apply a formula that has sums or maxima, which they find in f32 and in a fixed order.
//
// The host sorts the axes into those that are kept and those that are reduced, and each group has a flat
// index. A block takes a few kept indices, and its other threads share out the reduced ones. Threads run
// along the leading tensor's dense axis, whichever group has it, so that loads coalesce. Where such blocks
// are too few, several split the reduced indices, and `map_merge` follows.
#pragma once

#include "common/log_sum_exp.cuh"
#include "common/row_params.hpp"
#include "map/operands.cuh"

namespace kiln {

/// Says which indices a thread has. `ReducesInner` says whether the first flat index is the reduced one.
template <bool ReducesInner>
struct ReducingThread {
  u64 kept;
  u64 kept_count;
  u64 reduced_count;
  unsigned rank;      ///< among the threads of the block that share `kept`
  unsigned team;      ///< how many those are
  unsigned distance;  ///< between neighbours among them

  __device__ explicit ReducingThread(const MapParams& params) {
    const unsigned inner = threadIdx.x % params.inner_threads;
    const unsigned outer = threadIdx.x / params.inner_threads;
    team = ReducesInner ? params.inner_threads : map_threads / params.inner_threads;
    rank = ReducesInner ? inner : outer;
    distance = ReducesInner ? 1 : params.inner_threads;
    kept = u64{blockIdx.x} * (map_threads / team) + (ReducesInner ? outer : inner);
    kept_count = ReducesInner ? params.outer_count : params.inner_count;
    reduced_count = ReducesInner ? params.inner_count : params.outer_count;
  }

  /// Returns where the kept index lies, with a reduced index of 0.
  template <class Shape>
  __device__ auto origin(const MapParams& params) const {
    if constexpr (ReducesInner) {
      auto place = Shape::Place::origin();
      place.exists = kept < kept_count;
      place.step(params, place.exists ? kept : 0, params.inner_rank, params.rank);
      return place;
    } else {
      return Shape::run_in(params, Shape::locate(params, kept), 0);
    }
  }

  /// Finds this thread's runs from the index `reduced` on. They lie in one row, or else `step` indices apart.
  template <class Shape, class Place>
  __device__ void locate(Place (&places)[Shape::slots], const MapParams& params, const Place& origin,
                         u64 reduced, u64 step) const {
    const Place row = ReducesInner ? Shape::locate(params, reduced, origin) : origin;
#pragma unroll
    for (int slot = 0; slot < Shape::slots; ++slot) {
      Place& place = places[slot] = ReducesInner ? Shape::run_in(params, row, slot) : row;
      if constexpr (!ReducesInner) {
        place.exists = reduced + slot * step < reduced_count;
        place.step(params, place.exists ? reduced + slot * step : 0, params.inner_rank, params.rank);
      }
      place.exists = place.exists && origin.exists;
    }
  }
};

/// Accumulates a sum or a maximum for each of a thread's `Width` kept elements. It does nothing for a tensor
/// that is neither.
template <class Tensor, int Width>
struct MapTotal {
  Floats<Width> total = Floats<Width>::all(Tensor::is_sum ? 0 : minus_infinity());

  /// A maximum keeps a NaN.
  static __device__ float combine(float a, float b) {
    if constexpr (Tensor::is_sum) {
      return a + b;
    } else {
      return ptx::max_or_nan(a, b);
    }
  }

  /// Along a kept axis, elements outside the extent reach only totals that are not stored.
  template <int N>
  __device__ void add(const MapOperand<Tensor, N>& terms, Extent extent) {
    if constexpr (Tensor::is_total) {
      const auto add_if = [&](auto is_wanted) {
#pragma unroll
        for (int i = 0; i < N; ++i) {
          float& own = total.values[i % Width];
          own = is_wanted(i) ? combine(own, terms.values[i]) : own;
        }
      };
      if (Width == N || extent.end - extent.begin == N) {
        add_if([](int) { return true; });
      } else {
        add_if([&](int i) { return extent.has(i); });
      }
    }
  }

  __device__ void add(const Floats<Width>& other) {
    total = total.map([&](float own, int i) { return combine(own, other.values[i]); });
  }

  /// Combines the totals of a team. Every thread of the block must call it.
  template <class Thread>
  __device__ void combine_team(const Thread& thread, Floats<Width>* exchange) {
    if constexpr (Tensor::is_total) {
      for (unsigned step = thread.distance; step < thread.distance * thread.team; step *= 2) {
        if (step < warp_size) {
          add(total.map([&](float own, int) { return __shfl_xor_sync(~0U, own, static_cast<int>(step)); }));
        } else {
          exchange[threadIdx.x] = total;
          __syncthreads();
          add(exchange[threadIdx.x ^ step]);
          __syncthreads();
        }
      }
    }
  }

  template <class Place>
  __device__ void store(const MapParams& params, const Place& place) const {
    if constexpr (Tensor::is_total) {
      using T = typename Tensor::Element;
      T* const first = place.template address<Tensor>(params);
      if constexpr (Width == 1) {
        *first = from_float<T>(total.values[0]);
      } else {
        Run<T, Width>::round(total.values).store(first, params.axes[0].strides[Tensor::index], place.extent);
      }
    }
  }
};

/// Holds a thread's totals for all tensors.
template <int Width, class... Tensors>
struct MapTotals : MapTotal<Tensors, Width>... {
  enum : int { count = (int{Tensors::is_total} + ...) };

  template <class Tensor>
  __device__ MapTotal<Tensor, Width>& of() {
    return *this;
  }

  /// Calls `visit(own total, its partial in memory)` for each sum and maximum.
  template <class Thread, class Visit>
  __device__ void for_each_partial(const MapParams& params, const Thread& thread, u64 split, Visit visit) {
    auto* next =
        reinterpret_cast<Floats<Width>*>(params.partials) + (split * thread.kept_count + thread.kept) * count;
    ((Tensors::is_total ? visit(of<Tensors>(), *next++) : void()), ...);
  }

  /// Combines the totals of each team, and stores them as the result or as the block's split.
  template <class Thread, class Place>
  __device__ void finish(const MapParams& params, const Thread& thread, const Place& origin) {
    __shared__ Floats<Width> exchange[map_threads];
    (of<Tensors>().combine_team(thread, exchange), ...);
    if (thread.rank != 0 || !origin.exists) {
      return;
    }
    if (gridDim.y == 1) {
      (of<Tensors>().store(params, origin), ...);
    } else {
      for_each_partial(params, thread, blockIdx.y, [](auto& own, auto& partial) { partial = own.total; });
    }
  }
};

template <bool ReducesInner, class Formula, class... Tensors>
__global__ void __launch_bounds__(map_threads) map_totals(const __grid_constant__ MapParams params) {
  using Shape = MapShape<Tensors...>;
  const ReducingThread<ReducesInner> thread(params);
  const auto origin = thread.template origin<Shape>(params);
  ptx::await_previous_kernel();

  MapTotals<ReducesInner ? 1 : Shape::run_length, Tensors...> totals;
  const u64 step = u64{gridDim.y} * thread.team;
#pragma unroll 1
  for (u64 first = u64{blockIdx.y} * thread.team + thread.rank; first < thread.reduced_count;
       first += (ReducesInner ? 1 : Shape::slots) * step) {
    typename Shape::Place places[Shape::slots];
    MapOperands<Tensors...> operands[Shape::slots];
    thread.template locate<Shape>(places, params, origin, first, step);
    MapOperands<Tensors...>::load(operands, params, places);
#pragma unroll
    for (int slot = 0; slot < Shape::slots; ++slot) {
      if (places[slot].exists) {
        operands[slot].template apply<Formula>(params, places[slot]);
        (totals.template of<Tensors>().add(operands[slot].template of<Tensors>(), places[slot].extent), ...);
      }
    }
  }
  totals.finish(params, thread, origin);
}

/// Merges the splits of `map_totals`, which the host has made the reduced index.
template <bool ReducesInner, class... Tensors>
__global__ void __launch_bounds__(map_threads) map_merge(const __grid_constant__ MapParams params) {
  using Shape = MapShape<Tensors...>;
  const ReducingThread<ReducesInner> thread(params);
  const auto origin = thread.template origin<Shape>(params);
  ptx::await_previous_kernel();

  MapTotals<ReducesInner ? 1 : Shape::run_length, Tensors...> totals;
#pragma unroll 4
  for (u64 split = thread.rank; split < (origin.exists ? thread.reduced_count : 0); split += thread.team) {
    totals.for_each_partial(params, thread, split, [](auto& own, const auto& partial) { own.add(partial); });
  }
  totals.finish(params, thread, origin);
}

}  // namespace kiln
