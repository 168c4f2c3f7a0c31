// The kernels of `map` are templates over a formula and its tensors. These types find a thread's run in each
// tensor, hold the runs in registers, and pass their elements to the formula.
#pragma once

#include "common/log_sum_exp.cuh"
#include "common/run.cuh"
#include "map/params.hpp"

namespace kiln {

/// Describes tensor number `Index` of a formula.
template <int Index, class T, MapRole Role>
struct MapTensor {
  using Element = T;
  enum : int { index = Index };
  enum : bool {
    is_input = Role == MapRole::input,
    is_output = Role == MapRole::output,
    is_sum = Role == MapRole::sum,
    is_total = Role >= MapRole::sum,
  };
};

struct MapDivision {
  u64 quotient;
  u64 remainder;
};

/// The estimate from the reciprocal is at most 1 too low.
__device__ inline MapDivision divide(u64 index, const MapAxis& axis) {
  const u64 estimate = __umul64hi(index, axis.reciprocal);
  const u64 rest = index - estimate * axis.size;
  return rest >= axis.size ? MapDivision{estimate + 1, rest - axis.size} : MapDivision{estimate, rest};
}

/// Says which tile of a transpose has a flat index. The last band may reach past the last row.
struct TileIndex {
  u64 matrix;
  u64 row;
  u64 col;

  static __device__ TileIndex of(const MapParams& params, u64 index) {
    const auto [bands, col] = divide(index >> params.band_shift, params.axes[0]);
    const auto [matrix, band] = divide(bands, params.axes[1]);
    return {matrix, (band << params.band_shift) + (index & ((1U << params.band_shift) - 1)), col};
  }
};

/// Says where one run lies in each of `Count` tensors.
template <int Count>
struct MapPlace {
  i64 offsets[Count];  ///< of the row
  i64 col;
  int col_step;  ///< from one element of an output's run to the next
  Extent extent;
  bool exists;  ///< A run that does not exist may be loaded, but must not count.

  /// NVRTC would keep an empty initialiser in a device variable, and load that.
  static __device__ MapPlace origin() {
    MapPlace place;
#pragma unroll
    for (i64& offset : place.offsets) {
      offset = 0;
    }
    place.col = 0;
    place.col_step = 1;
    place.extent = {0, 1};
    place.exists = true;
    return place;
  }

  __device__ void step(const MapAxis& axis, i64 steps) {
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      offsets[i] += steps * axis.strides[i];
    }
  }

  /// Moves by a flat index through the axes from `first` up to `end`.
  __device__ void step(const MapParams& params, u64 index, int first, int end) {
#pragma unroll 1
    for (int axis = first; axis < end - 1; ++axis) {
      const auto [outer, coordinate] = divide(index, params.axes[axis]);
      step(params.axes[axis], static_cast<i64>(coordinate));
      index = outer;
    }
    if (first < end) {
      step(params.axes[end - 1], static_cast<i64>(index));
    }
  }

  template <class Tensor>
  __device__ auto* address(const MapParams& params) const {
    return static_cast<typename Tensor::Element*>(params.data[Tensor::index]) + offsets[Tensor::index] +
           col * params.axes[0].strides[Tensor::index];
  }
};

/// Holds a run of an input.
template <class Tensor, int N, bool IsInput = Tensor::is_input>
struct MapOperand {
  Run<typename Tensor::Element, N> run;

  template <class Place>
  __device__ void load(const MapParams& params, const Place& place) {
    run =
        run.load(place.template address<Tensor>(params), params.axes[0].strides[Tensor::index], place.extent);
  }

  __device__ auto at(int i) const { return run[i]; }

  template <class Place>
  __device__ void store(const MapParams& /*params*/, const Place& /*place*/) const {}
};

/// Holds what the formula gives for a run of an output, a sum or a maximum.
template <class Tensor, int N>
struct MapOperand<Tensor, N, false> {
  using Elements = Run<typename Tensor::Element, N>;
  typename Elements::Value values[N];

  /// An element that the formula skips counts for nothing.
  __device__ MapOperand() {
#pragma unroll
    for (auto& value : values) {
      if constexpr (Tensor::is_total && !Tensor::is_sum) {
        value = minus_infinity();
      } else {
        value = 0;
      }
    }
  }

  template <class Place>
  __device__ void load(const MapParams& /*params*/, const Place& /*place*/) {}

  __device__ auto& at(int i) { return values[i]; }

  template <class Place>
  __device__ void store(const MapParams& params, const Place& place) const {
    if constexpr (Tensor::is_output) {
      Elements::round(values).store(place.template address<Tensor>(params),
                                    place.col_step * params.axes[0].strides[Tensor::index], place.extent);
    }
  }
};

/// Has the constants of a formula's tensors, and finds runs in them.
template <class... Tensors>
struct MapShape {
  enum : int {
    inputs = (int{Tensors::is_input} + ...),
    has_outputs = (Tensors::is_output || ...),
    widest_bytes = ((sizeof(typename Tensors::Element) > 2) || ...) ? 4 : 2,
    run_length = map_run_length(widest_bytes, inputs),
    slots = map_slots(run_length * ((Tensors::is_input ? sizeof(typename Tensors::Element) : 0) + ...),
                      has_outputs != 0),
    leader = has_outputs != 0 ? int{inputs} : 0,  ///< the first output, or else the first input
  };
  using Place = MapPlace<sizeof...(Tensors)>;

  /// Returns the row that has the flat index `index`, counted from `place`, with the column of its first run.
  static __device__ Place locate(const MapParams& params, u64 index, Place place = Place::origin()) {
    place.exists = index < params.inner_count;
    u64 run = place.exists ? index : 0;
    if (params.inner_rank > 1) {
      const auto [row, run_in_row] = divide(run, params.axes[0]);
      place.step(params, row, 1, params.inner_rank);
      run = run_in_row;
    }

    place.col = static_cast<i64>(run) * run_length;
    if (params.shifts) {
      place.col -= ((Tensors::index == leader ? elements_past_run<Tensors>(params, place) : 0) + ...);
    }
    return place;
  }

  /// Returns a thread's run number `slot` in a row that `locate` has found.
  static __device__ Place run_in(const MapParams& params, Place place, int slot) {
    const i64 col = place.col + slot * params.slot_cols;
    place.exists = place.exists && col < params.cols;
    place.col = place.exists ? col : 0;
    place.extent = {place.col < 0 ? static_cast<int>(-place.col) : 0,
                    static_cast<int>(min(params.cols - place.col, i64{run_length}))};
    return place;
  }

 private:
  template <class Tensor>
  static __device__ int elements_past_run(const MapParams& params, const Place& place) {
    const auto start =
        reinterpret_cast<size_t>(params.data[Tensor::index]) / sizeof(typename Tensor::Element);
    return static_cast<int>((start + place.offsets[Tensor::index]) % run_length);
  }
};

/// Holds one run of each tensor.
template <class... Tensors>
struct MapOperands : MapOperand<Tensors, MapShape<Tensors...>::run_length>... {
  using Shape = MapShape<Tensors...>;

  template <class Tensor>
  __device__ auto& of() {
    return static_cast<MapOperand<Tensor, Shape::run_length>&>(*this);
  }

  /// Starts to load several runs. It takes one input after another, so that waiting for one that has to be
  /// gathered holds up no load of those before it.
  template <int Slots>
  static __device__ void load(MapOperands (&runs)[Slots], const MapParams& params,
                              const typename Shape::Place (&places)[Slots]) {
    const auto load_all = [&](auto tensor) {
#pragma unroll
      for (int slot = 0; slot < Slots; ++slot) {
        runs[slot].template of<decltype(tensor)>().load(params, places[slot]);
      }
    };
    (load_all(Tensors()), ...);
  }

  /// Applies the formula to each element, and stores the outputs if the run exists.
  template <class Formula>
  __device__ void apply(const MapParams& params, const typename Shape::Place& place) {
#pragma unroll
    for (int i = 0; i < Shape::run_length; ++i) {
      Formula::apply(params.scalars, of<Tensors>().at(i)...);
    }
    if (place.exists) {
      (of<Tensors>().store(params, place), ...);
    }
  }
};

}  // namespace kiln
