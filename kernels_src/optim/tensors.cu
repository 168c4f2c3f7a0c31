// These small kernels run before and after the engine. They have a thread or a block for each tensor, or one
// for a whole list. Each is a template so that it has a binary of its own, and only those in use are
// compiled.
#include "optim/measure.cuh"
#include "optim/second_moment.cuh"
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
__device__ inline double norm_from(double measure) {
  return Which == Measure::squares ? root_of(measure) : measure;
}

/// A block combines the parts of one measure of one tensor, in a fixed order.
template <Measure Which>
__global__ void __launch_bounds__(tensor_threads) tensor_norms(const ListParams params) {
  ptx::await_previous_kernel();
  if (is_skipped(params)) {
    return;
  }

  const int tensor = static_cast<int>(blockIdx.x) / params.measures;
  const int which = static_cast<int>(blockIdx.x) % params.measures;
  const i64* const chunks = params.table.first_chunks + tensor;
  const i64 end = chunks[1] * params.blocks_per_chunk;
  double measure = 0;
#pragma unroll 16
  for (i64 block = chunks[0] * params.blocks_per_chunk + threadIdx.x; block < end; block += tensor_threads) {
    measure = combined<Which>(measure, params.partials[block * params.measures + which]);
  }
  measure = block_measure<tensor_threads, Which>(measure);

  if (threadIdx.x == 0) {
    const double norm = norm_from<Which>(measure) * fabsf(params.norm_scale.of(tensor));
    params.found_norms[i64{which} * params.table.tensors + tensor] = norm;
    if (float* const wanted = which == 0 ? params.norms[0] : params.norms[1]; wanted != nullptr) {
      wanted[tensor] = static_cast<float>(norm);
    }
  }
}

/// One block combines the tensors' norms.
template <Measure Which>
__global__ void __launch_bounds__(tensor_threads) total_norm(const ListParams params) {
  ptx::await_previous_kernel();
  if (is_skipped(params)) {
    return;
  }

  const double* const norms = params.found_norms + i64{params.measures - 1} * params.table.tensors;
  double measure = 0;
#pragma unroll 8
  for (int tensor = static_cast<int>(threadIdx.x); tensor < params.table.tensors; tensor += tensor_threads) {
    const double norm = norms[tensor];
    measure = combined<Which>(measure, Which == Measure::squares ? norm * norm : norm);
  }

  const double total = norm_from<Which>(block_measure<tensor_threads, Which>(measure));
  if (threadIdx.x != 0) {
    return;
  }

  *params.found_total = total;
  if (params.total_norm != nullptr) {
    *params.total_norm = static_cast<float>(total);
  }
  if (!is_finite(total) || (params.total_norm != nullptr && !is_finite(*params.total_norm))) {
    raise_overflow(params);
  }
}

/// Returns this thread's tensor, or -1 if it has none or the tensor takes no step.
__device__ inline int stepping_tensor(const ListParams& params) {
  const auto tensor = static_cast<int>(blockIdx.x * tensor_threads + threadIdx.x);
  return tensor < params.table.tensors && takes_step(params) && !is_left_out(params, tensor) ? tensor : -1;
}

/// Adds 1 to the step counter on the device, or to that of each tensor that takes a step.
template <int Threads>
__global__ void __launch_bounds__(Threads) count_step(const ListParams params) {
  ptx::await_previous_kernel();
  int* const counters = const_cast<int*>(params.step.address);  // The caller passed them as writable.
  if (params.step.stride == 0) {
    if (blockIdx.x == 0 && threadIdx.x == 0 && takes_step(params)) {
      ++*counters;
    }
  } else if (const int tensor = stepping_tensor(params); tensor >= 0) {
    ++counters[tensor];
  }
}

/// Updates NovoGrad's running norm of each tensor's gradient, with a thread for each tensor.
template <Measure Which, bool StartsAtZero>
__global__ void __launch_bounds__(tensor_threads) blend_norms(const ListParams params) {
  ptx::await_previous_kernel();
  if (const int tensor = stepping_tensor(params); tensor >= 0) {
    const double beta = params.hyperparameters[beta2_setting].of(tensor);
    const double now = params.found_norms[tensor] * gradient_factor(params.scaling, tensor).magnitude();
    const double stored = running_norm::load(params.second_moments[tensor]);

    // A norm is still 0 if the first steps were skipped.
    const bool starts_now = !StartsAtZero && (params.step.of(tensor) == 1 || stored == 0);
    const double before = starts_now ? now : stored;

    const double blend = Which == Measure::squares ? root_of(beta * before * before + (1 - beta) * now * now)
                                                   : beta * before + (1 - beta) * now;
    params.second_moments[tensor] = running_norm::store(blend);
  }
}

/// After a reversible step, makes the first element infinite in each tensor of parameters that skipped any.
template <class T>
__global__ void __launch_bounds__(tensor_threads) mark_skips(const ListParams params) {
  ptx::await_previous_kernel();
  if (const int tensor = stepping_tensor(params); tensor >= 0 && params.found_norms[tensor] != 0) {
    *Chunk{tensor, params.table.starts[tensor], 0, 1}.in<T>(params.lists[1]) =
        from_float<T>(__uint_as_float(0x7f800000U));
  }
}

/// One thread shrinks the loss scale after an overflow, or grows it after enough good steps.
template <int Threads>
__global__ void __launch_bounds__(Threads) update_loss_scale(const LossScaleParams params) {
  ptx::await_previous_kernel();
  if (*params.overflow != 0) {
    *params.good_steps = 0;
    if (--*params.credit <= 0) {
      // A scale that reached 0 could never grow again, and unscaling by it would make every gradient NaN.
      const float shrunk = *params.scale * params.backoff;
      *params.scale = shrunk >= 0x1p-126F ? shrunk : *params.scale;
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
