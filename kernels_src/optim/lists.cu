// Scaling, adding, measuring and checking lists of tensors, on the engine of optim/engine.cuh.
#include "optim/engine.cuh"

namespace kiln {

/// y = x * factor, with the norms of x or of y. With a factor of 1 it casts, and without y it only looks.
template <Measure Which, bool MeasuresResult, bool Watches>
struct Rescale : Formula<Which> {
  __device__ Rescale(const ListParams& params, int tensor) : factor(factor_of(params.scaling, tensor)) {}

  __device__ void operator()(float& x, float& y) {
    y = x * factor;
    this->take_measure(0, MeasuresResult ? y : x);
    if constexpr (Watches) {
      this->watch(x);
    }
  }

  float factor;
};

/// In place, and so not at all where there is nothing to clip.
struct Clip : Formula<> {
  __device__ Clip(const ListParams& params, int tensor) : factor(factor_of(params.scaling, tensor)) {
    is_idle = factor == 1;
  }

  __device__ void operator()(float& g) const { g *= factor; }

  float factor;
};

template <bool WatchesX, bool WatchesY>
struct Axpby : Formula<> {
  __device__ Axpby(const ListParams& params, int tensor)
      : a(params.hyperparameters[0].of(tensor)), b(params.hyperparameters[1].of(tensor)) {}

  __device__ void operator()(float& x, float& y, float& z) {
    z = a * x + b * y;
    watch(WatchesX ? x : 0);
    watch(WatchesY ? y : 0);
  }

  float a;
  float b;
};

/// Looks at the elements 0, stride, 2 * stride and so on of each tensor. A block takes those in one chunk.
template <class T>
__global__ void __launch_bounds__(tensor_threads) check_strided(const ListParams params) {
  ptx::await_previous_kernel();
  const Chunk chunk = Chunk::of_block<1>(params.table);
  const i64 stride = params.stride;
  const i64 first = (stride - chunk.offset % stride) % stride;
  for (i64 i = first + threadIdx.x * min(stride, i64{chunk_elements}); i < chunk.size;
       i += tensor_threads * min(stride, i64{chunk_elements})) {
    if (!is_finite(to_float(chunk.in<T>(params.lists[0])[i]))) {
      *params.overflow = 1;
    }
  }
}

}  // namespace kiln
