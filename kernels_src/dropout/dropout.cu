// This kernel computes y = dropout(x) + residual for dense tensors. A thread draws its random bits while its
// loads are on their way.
#include "common/dropout.cuh"
#include "common/run.cuh"
#include "dropout/params.hpp"

namespace kiln {

template <class T>
__global__ void __launch_bounds__(dropout_threads) drop_elements(const DropElementsParams params) {
  ptx::await_previous_kernel();

  using Elements = Run<T, dropout_run>;
  const auto for_each_run = [&](auto visit) {
#pragma unroll
    for (int slot = 0; slot < dropout_slots; ++slot) {
      const i64 first =
          ((i64{blockIdx.x} * dropout_slots + slot) * dropout_threads + threadIdx.x) * dropout_run;
      if (first < params.count) {
        visit(slot, first, Extent{0, static_cast<int>(min(params.count - first, i64{dropout_run}))});
      }
    }
  };

  Elements x[dropout_slots];
  Elements residual[dropout_slots] = {};
  for_each_run([&](int slot, i64 first, Extent extent) {
    x[slot] = Elements::load(static_cast<const T*>(params.x) + first, 1, extent);
    if (params.residual != nullptr) {
      residual[slot] = Elements::load(static_cast<const T*>(params.residual) + first, 1, extent);
    }
  });

  const Dropout dropout(params.dropout);
  for_each_run([&](int slot, i64 first, Extent extent) {
    const i64 run = first / dropout_run;
    const Words<4> kept = dropout.kept(static_cast<unsigned>(run), static_cast<unsigned>(run >> 32), ~0U);

    // A dropped NaN stays NaN, so that it does not go unnoticed.
    const auto y = x[slot].to_floats().map([&](float value, int i) {
      return fmaf(value, kept_or_zero(params.dropout.kept_scale, kept.values[i / 2], i % 2),
                  residual[slot][i]);
    });
    Elements::round(y.values).store(static_cast<T*>(params.y) + first, 1, extent);
  });
}

}  // namespace kiln
