// These kernels compute group norm (steps.cuh) and its gradient in one pass over memory.
//
// A block, or a cluster, holds a slice of a few whole groups in shared memory, and both steps work on it
// there. Between the steps, thread i works out the coefficients of the slice's channel i.
#include "channel_norm/band.cuh"
#include "channel_norm/group_reducer.cuh"
#include "common/slow_path.cuh"

namespace kiln {

__device__ inline CoefficientTable take_table(SharedMemory& shared, unsigned channels) {
  return {shared.take<float>(slice_table_floats(static_cast<int>(channels))), channels};
}

__device__ inline float group_elements(const SliceParams& params) {
  return static_cast<float>(params.pixels) * static_cast<float>(params.layer.group_size);
}

/// Holds a group's moments, as its sums of distances from an origin and of their squares give them. That
/// takes half the arithmetic of Welford's method, but cancels unless the origin lies near the mean.
struct ShiftedMoments {
  __device__ ShiftedMoments(float from, const Floats<2>& sums, float count)
      : origin(from), shift(sums.values[0] / count), variance(sums.values[1] / count - shift * shift) {}

  __device__ float mean() const { return origin + shift; }
  __device__ bool are_reliable() const { return shift * shift <= 4 * nan_unless_finite(variance); }

  float origin;
  float shift;
  float variance;
};

/// Returns the sums of `distance(x)` and of its square over a thread's packs.
template <class Elements, class Staged, class Distance>
__device__ inline auto sums_and_squares_of(const Elements& tile, const Staged& x, Distance distance) {
  Partials<Elements::pack_size> own{};
  tile.walk(
      [&](i64, const auto& values) {
        const auto distances = distance(values);
        own.first = own.first + distances;
        own.second = distances.multiply_add(distances, own.second);
      },
      x);
  return own;
}

template <class T, int N, bool ChannelsLast, ChannelActivation Which, bool InCluster>
__global__ void __launch_bounds__(slice_threads, most_slice_blocks(1, N))
    group_norm_slices(const SliceParams params) {
  const ChannelLayer& layer = params.layer;
  SharedMemory shared;
  Band<T, N, ChannelsLast> band(params);
  T* const x = band.take_slots(shared);
  const CoefficientTable table = take_table(shared, params.channels);
  GroupReducer<ThreadPacks<T, N, ChannelsLast>, InCluster> reducer(params, shared);

  const auto moments_about = [&](float origin, auto distance) {
    const Partials<N> own = sums_and_squares_of(band.first_step(), band.staged(x, params.x), distance);
    return ShiftedMoments(origin, reducer.group_sums(reducer.channel_sums(band.thread_packs, own)),
                          group_elements(params));
  };

  ptx::await_previous_kernel();
  band.fill(band.staged(x, params.x));
  while (band.advance()) {
    const WeightAndBias parameters = reducer.has_channel()
                                         ? weight_and_bias_of(layer, band.slice.first_channel + threadIdx.x)
                                         : WeightAndBias();
    const auto set_coefficients = [&](const ShiftedMoments& moments) {
      if (reducer.has_channel()) {
        const float mean = nan_unless_finite(moments.mean());
        const float rstd = rstd_from(moments.variance, layer.eps);
        table.set_affine(threadIdx.x, parameters, mean, rstd);
        if (blockIdx.x == 0 && threadIdx.x == reducer.group_start()) {
          set_element({layer.mean, FloatType::f32}, reducer.group_in(band.slice), mean);
          set_element({layer.rstd, FloatType::f32}, reducer.group_in(band.slice), rstd);
        }
      }
      return __syncthreads_or(static_cast<int>(!moments.are_reliable())) == 0;
    };

    // The origin is 0 at first. A group for which that is too far tries its first element, which is exact for
    // a constant group, and then the mean that this gave. All blocks have the same sums, and so agree.
    ShiftedMoments moments = moments_about(0, [](const Floats<N>& it) { return it; });
#pragma unroll 1
    for (int retry = 0; unlikely(!set_coefficients(moments)) && retry < 2; ++retry) {
      float origin = moments.origin;
      if (reducer.has_channel() && !moments.are_reliable()) {
        origin = retry == 0 ? band.first_element(params.x, reducer.group_start()) : moments.mean();
      }
      if (reducer.has_channel()) {
        table.at(Coefficient::mean, threadIdx.x) = origin;
      }
      __syncthreads();
      const Floats<N> origins = coefficient_of(band.thread_packs, table, Coefficient::mean);
      moments = moments_about(origin, [&](const Floats<N>& it) { return it - origins; });
    }
    normalize<Which>(band.second_step(), table, params.y, band.staged(x, params.x));
  }
}

/// Holds what the backward pass needs of a channel. It is loaded a slice ahead.
struct Saved {
  float mean;
  float rstd;
  WeightAndBias parameters;
};

/// Computes dx, and leaves records from which `total_parameter_gradients` makes dweight and dbias.
template <class T, int N, bool ChannelsLast, ChannelActivation Which, bool InCluster>
__global__ void __launch_bounds__(slice_threads, most_slice_blocks(2, N))
    group_norm_backward_slices(const SliceParams params) {
  const ChannelLayer& layer = params.layer;
  SharedMemory shared;
  Band<T, N, ChannelsLast> band(params);
  T* const dy = band.take_slots(shared);
  T* const x = band.take_slots(shared);
  const CoefficientTable table = take_table(shared, params.channels);
  GroupReducer<ThreadPacks<T, N, ChannelsLast>, InCluster> reducer(params, shared);

  const auto saved_for = [&](const Slice& slice) {
    const i64 group = reducer.group_in(slice);
    return reducer.has_channel() && slice.exists
               ? Saved{layer.mean[group], layer.rstd[group],
                       weight_and_bias_of(layer, slice.first_channel + threadIdx.x)}
               : Saved();
  };

  ptx::await_previous_kernel();
  Saved saved = saved_for(band.next);
  band.fill(band.staged(dy, params.dy), band.staged(x, params.x));
  while (band.advance()) {
    if (reducer.has_channel()) {
      table.set_affine(threadIdx.x, saved.parameters, saved.mean, saved.rstd);
    }
    __syncthreads();

    const Floats<2> sums =
        reducer.channel_sums(band.thread_packs, gradient_sums_of<Which>(
                                                    band.first_step(), affine_of(band.thread_packs, table),
                                                    [](i64, const Floats<N>&) {}, band.staged(dy, params.dy),
                                                    band.staged(x, params.x)));
    const Floats<2> total = reducer.group_sums(sums * saved.parameters.weight);
    if (reducer.has_channel()) {
      table.set_correction(threadIdx.x, saved.rstd,
                           {total.values[0], total.values[1], group_elements(params)});
      const i64 record = i64{band.slice.sample} * gridDim.x + blockIdx.x;
      write_record(layer, params.records + record * layer.record_size(),
                   band.slice.first_channel + threadIdx.x,
                   {sums.values[0], sums.values[1], static_cast<float>(band_pixels_of(params))});
    }
    __syncthreads();

    saved = saved_for(band.next);
    differentiate<Which>(band.second_step(), table, params.y, band.staged(dy, params.dy),
                         band.staged(x, params.x));
    __syncthreads();
  }
}

}  // namespace kiln
