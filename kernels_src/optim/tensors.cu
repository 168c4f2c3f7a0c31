// The small kernels around the engine: those with a thread or a block for each tensor, or one for a whole
// list. Each is a template so that it has a binary of its own, and only those in use are compiled.
#include "optim/table.cuh"

namespace kiln {

/// Writes part of a table that was not prepared. It arrives as a parameter, so a graph keeps a copy of it.
template <int Threads>
__global__ void __launch_bounds__(Threads) upload_table(const __grid_constant__ UploadParams params) {
  ptx::await_previous_kernel();
  for (int i = static_cast<int>(threadIdx.x); i < params.count; i += Threads) {
    params.destination[i] = params.words[i];
  }
}

template <Measure Which>
__device__ inline float norm_from(float measure) {
  return Which == Measure::squares ? sqrtf(measure) : measure;
}

/// A block combines one tensor's partial measures, in a fixed order.
template <Measure Which>
__global__ void __launch_bounds__(tensor_threads) tensor_norms(const ListParams params) {
  ptx::await_previous_kernel();
  if (is_held_back(params)) {
    return;
  }

  const i64* const chunks = params.table.first_chunks + blockIdx.x;
  const i64 end = chunks[1] * params.blocks_per_chunk;
  Floats<2> total{};
#pragma unroll 8
  for (i64 block = chunks[0] * params.blocks_per_chunk + threadIdx.x; block < end; block += tensor_threads) {
    total = ReductionOf<Which>::combine(total, {params.partials[2 * block], params.partials[2 * block + 1]});
  }

  total = block_reduce<tensor_threads, ReductionOf<Which>>(total);
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    if (threadIdx.x == 0 && params.norms[i] != nullptr) {
      params.norms[i][blockIdx.x] = norm_from<Which>(total.values[i]);
    }
  }
}

/// One block combines the tensors' norms.
template <Measure Which>
__global__ void __launch_bounds__(tensor_threads) total_norm(const ListParams params) {
  ptx::await_previous_kernel();
  if (is_held_back(params)) {
    return;
  }

  Floats<2> total{};
#pragma unroll 8
  for (int tensor = static_cast<int>(threadIdx.x); tensor < params.table.tensors; tensor += tensor_threads) {
    const float norm = params.norms[0][tensor];
    total = ReductionOf<Which>::combine(total, {Which == Measure::squares ? norm * norm : norm, 0});
  }

  const float norm = norm_from<Which>(block_reduce<tensor_threads, ReductionOf<Which>>(total).values[0]);
  if (threadIdx.x == 0 && params.total_norm != nullptr) {
    *params.total_norm = norm;
  }
  if (threadIdx.x == 0 && params.overflow != nullptr && !is_finite(norm)) {
    *params.overflow = 1;
  }
}

/// This thread's tensor, or -1 if it has none or that takes no step.
__device__ inline int stepping_tensor(const ListParams& params) {
  const auto tensor = static_cast<int>(blockIdx.x * tensor_threads + threadIdx.x);
  return tensor < params.table.tensors && !is_held_back(params) && !is_left_out(params, tensor) ? tensor : -1;
}

template <int Threads>
__global__ void __launch_bounds__(Threads) count_step(const ListParams params) {
  ptx::await_previous_kernel();
  int* const counters = const_cast<int*>(params.step.address);  // which the host was given as writable
  if (params.step.stride == 0) {
    if (blockIdx.x == 0 && threadIdx.x == 0 && !is_held_back(params)) {
      ++*counters;
    }
  } else if (const int tensor = stepping_tensor(params); tensor >= 0) {
    ++counters[tensor];
  }
}

/// NovoGrad's running norm of each tensor's gradient.
template <Measure Which, bool StartsAtZero>
__global__ void __launch_bounds__(tensor_threads) blend_norms(const ListParams params) {
  ptx::await_previous_kernel();
  if (const int tensor = stepping_tensor(params); tensor >= 0) {
    const float beta = params.hyperparameters[beta2_setting].of(tensor);
    const float now = params.norms[0][tensor] * fabsf(factor_of(params.scaling, tensor));
    const float before = !StartsAtZero && params.step.of(tensor) == 1 ? now : params.second_moments[tensor];
    params.second_moments[tensor] = Which == Measure::squares
                                        ? sqrtf(beta * before * before + (1 - beta) * now * now)
                                        : beta * before + (1 - beta) * now;
  }
}

/// After a reversible step, makes the first element infinite in each tensor of parameters that skipped any.
template <class T>
__global__ void __launch_bounds__(tensor_threads) mark_skips(const ListParams params) {
  ptx::await_previous_kernel();
  if (const int tensor = stepping_tensor(params); tensor >= 0 && params.norms[0][tensor] != 0) {
    *Chunk{tensor, params.table.starts[tensor], 0, 1}.in<T>(params.lists[1]) =
        from_float<T>(__uint_as_float(0x7f800000U));
  }
}

template <int Threads>
__global__ void __launch_bounds__(Threads) update_loss_scale(const LossScaleParams params) {
  ptx::await_previous_kernel();
  if (*params.overflow != 0) {
    *params.good_steps = 0;
    if (--*params.credit <= 0) {
      *params.scale *= params.backoff;
    }
  } else {
    *params.credit = params.hysteresis;
    if (++*params.good_steps >= params.interval) {
      const float grown = *params.scale * params.growth;
      *params.scale = is_finite(grown) ? grown : *params.scale;
      *params.good_steps = 0;
    }
  }

  if (params.clears) {
    *params.overflow = 0;
  }
}

}  // namespace kiln
