// The optimizers are formulas for the engine of optim/engine.cuh, which maps their elements to threads.
//
// Each is a rule for one element, in the letters of docs/operations/optim.md. `Optimizer` wraps it in what
// all share: scaling the gradient, and keeping the parameter in whichever precision the caller has. Each
// fused multiply-add is spelled out, or the compiler's choice of them, and so the bits, would vary with that.
#include "common/status.cuh"
#include "optim/engine.cuh"
#include "optim/second_moment.cuh"

namespace kiln {

/// Holds one tensor's settings. c1 and c2 are the bias corrections.
///
/// The rules divide by sqrt(v) + eps sqrt(c2) and correct the quotient, since sqrt(v / c2) can overflow.
struct Settings {
  __device__ Settings(const ListParams& params, int tensor)
      : lr(params.hyperparameters[lr_setting].of(tensor)),
        beta1(params.hyperparameters[beta1_setting].of(tensor)),
        beta2(params.hyperparameters[beta2_setting].of(tensor)),
        eps(params.hyperparameters[eps_setting].of(tensor)),
        decay(params.hyperparameters[decay_setting].of(tensor)),
        step(params.step.of(tensor)) {
    const auto t = static_cast<float>(max(step, 1));  // A step on the device is unchecked.

    if (params.hyperparameters[correction_setting].of(tensor) != 0) {
      // This is 1 - beta^t, in a form that keeps its digits where beta is near 1. It costs as much as several
      // elements do, so a warp's even threads work out c1 while its odd ones work out c2.
      const float beta = threadIdx.x % 2 == 0 ? beta1 : beta2;
      const float correction = -expm1f(t * log1pf(beta - 1));
      inverse_c1 = 1 / __shfl_sync(~0U, correction, 0);
      root_c2 = sqrtf(__shfl_sync(~0U, correction, 1));
    }
  }

  float lr;
  float beta1;
  float beta2;
  float eps;
  float decay;
  int step;
  float inverse_c1 = 1;
  float root_c2 = 1;
};

/// Holds one element's values, which a rule reads and changes.
struct State {
  float g;
  float p;
  float& m;
  float& v;
  float& extra;  ///< an output
  SlowPath& slow_path;
};

/// Returns a moment's next value, beta * moment + weight * term.
__device__ inline float blended(float beta, float moment, float weight, float term) {
  return fmaf(beta, moment, weight * term);
}

/// Returns `value`, plus the weight decay if `Here` is true.
template <bool Here>
__device__ inline float decayed(float value, float decay, float p) {
  return Here ? fmaf(decay, p, value) : value;
}

enum : int { f32_bytes = 4, half_bytes = 2 };

enum class Eps : unsigned char { corrected, outside_root, inside_root };
enum class Direction : unsigned char { forward, reversible, undo };

template <bool Decoupled, Eps Where, Direction Way>
struct Adam : Formula<Way == Direction::reversible ? Measure::largest : Measure::nothing>, Settings {
  static constexpr int min_blocks(int bytes_read) {
    if (Way != Direction::forward) {
      return 1;
    }
    if (bytes_read == 4 * f32_bytes) {
      return 7;
    }
    return bytes_read == 4 * half_bytes ? 6 : 1;
  }

  __device__ Adam(const ListParams& params, int tensor) : Settings(params, tensor) {}

  __device__ void step_of(State& x) {
    x.extra = x.g;
    if constexpr (Way != Direction::forward) {
      // A square beyond f32's range would wipe out the old v, which could then not be restored.
      const bool is_left_unchanged = !is_finite(x.g * x.g);
      this->measured[0] = is_left_unchanged ? 1 : 0;
      this->check_finite(x.g * x.g);
      if (is_left_unchanged) {
        return;
      }
    }

    const float rate = lr * inverse_c1 * root_c2;
    const float shrink = Decoupled ? (Where == Eps::corrected ? lr : rate) * decay : 0;
    if constexpr (Way == Direction::undo) {
      x.p = fmaf(rate, quotient_of(x), x.p) / (1 - shrink);
      x.m = fmaf(beta1 - 1, x.g, x.m) / beta1;
      x.v = second_moment::advance(x.slow_path, 1 / beta2, x.v, (beta2 - 1) / beta2, x.g, eps);
    } else {
      const float g = decayed<!Decoupled>(x.g, decay, x.p);
      x.m = blended(beta1, x.m, 1 - beta1, g);
      x.v = second_moment::advance(x.slow_path, beta2, x.v, 1 - beta2, g, eps);
      x.p -= fmaf(rate, quotient_of(x), shrink * x.p);
    }
  }

  __device__ float quotient_of(const State& x) const {
    const float eps_factor = Where == Eps::corrected ? root_c2 : 1;
    return second_moment::quotient<Where == Eps::inside_root>(x.slow_path, x.m, x.v, eps, eps_factor);
  }
};

template <bool Decoupled>
struct Adagrad : Formula<>, Settings {
  __device__ Adagrad(const ListParams& params, int tensor) : Settings(params, tensor) {}

  __device__ void step_of(State& x) const {
    const float g = decayed<!Decoupled>(x.g, decay, x.p);
    x.v = second_moment::advance(x.slow_path, 1, x.v, 1, g, eps);
    x.p = fmaf(-lr, decayed<Decoupled>(second_moment::quotient(x.slow_path, g, x.v, eps), decay, x.p), x.p);
  }
};

/// The momentum is rounded to `Momentum` before it moves the parameter.
template <bool Nesterov, bool DecaysLast, class Momentum>
struct Sgd : Formula<>, Settings {
  static constexpr int min_blocks(int bytes_read) {
    if (bytes_read == 2 * half_bytes) {
      return 7;
    }
    return bytes_read == 3 * half_bytes ? 5 : 1;
  }

  __device__ Sgd(const ListParams& params, int tensor) : Settings(params, tensor) {}

  __device__ void step_of(State& x) const {
    const float momentum = beta1;
    const float dampening = beta2;
    float g = decayed<!DecaysLast>(x.g, decay, x.p);
    if (momentum != 0) {
      x.m = step == 1 ? g : blended(momentum, x.m, 1 - dampening, g);
      x.m = to_float(from_float<Momentum>(x.m));
      g = Nesterov ? fmaf(momentum, x.m, g) : x.m;
    }
    x.p = fmaf(-lr, decayed<DecaysLast>(g, decay, x.p), x.p);
  }
};

template <bool Decoupled, bool Averages>
struct NovoGrad : Formula<>, Settings {
  __device__ NovoGrad(const ListParams& params, int tensor)
      : Settings(params, tensor),
        inverse_q(
            Factor::quotient(root_c2, running_norm::load(params.second_moments[tensor]) + eps * root_c2)) {}

  __device__ void step_of(State& x) const {
    const float beta3 = Averages ? 1 - beta1 : 1;
    if constexpr (Decoupled) {
      x.m = blended(beta1, x.m, beta3, x.g);
      x.p = fmaf(-lr, fmaf(decay, x.p, inverse_q.times(x.m) * inverse_c1), x.p);
    } else {
      x.m = blended(beta1, x.m, beta3, fmaf(decay, x.p, inverse_q.times(x.g)));
      x.p = fmaf(-lr * x.m, inverse_c1, x.p);
    }
  }

  Factor inverse_q;
};

template <bool Decoupled>
__device__ inline float lamb_update(const Settings& s, const State& x) {
  const float quotient = second_moment::quotient(x.slow_path, x.m, x.v, s.eps, s.root_c2);
  return decayed<Decoupled>(quotient * (s.inverse_c1 * s.root_c2), s.decay, x.p);
}

/// Advances LAMB's moments. It returns false, and leaves them as they are, if the gradient is not finite.
/// Such a gradient always sends v to the slow path.
template <bool Decoupled, bool Averages>
__device__ inline bool advance_lamb_moments(const Settings& s, State& x) {
  const float g = decayed<!Decoupled>(x.g, s.decay, x.p);
  if (x.slow_path.is_taken && !is_finite(g)) {
    return false;
  }

  x.m = blended(s.beta1, x.m, Averages ? 1 - s.beta1 : 1, g);
  x.v = second_moment::advance(x.slow_path, s.beta2, x.v, 1 - s.beta2, g, s.eps);
  return true;
}

/// LAMB's first pass computes the moments, the update u, and the norms of p and u. A gradient that is not
/// finite makes u NaN, and the norm of u then stops the second pass, even if that is another call.
template <bool Decoupled, bool Averages>
struct LambMoments : Formula<Measure::squares, 2>, Settings {
  enum : bool { is_constructed_first = true };
  static constexpr int min_blocks(int bytes_read) { return bytes_read == 4 * f32_bytes ? 7 : 1; }

  __device__ LambMoments(const ListParams& params, int tensor) : Settings(params, tensor) {}

  __device__ void step_of(State& x) {
    const bool has_advanced = advance_lamb_moments<Decoupled, Averages>(*this, x);
    x.extra = has_advanced ? lamb_update<Decoupled>(*this, x) : not_a_number();
    measured[0] = x.p;
    measured[1] = x.extra;
  }
};

/// Says where LAMB's second pass gets u. Computing it again from the new moments moves no more bytes than
/// storing it would. Moments of 16 bits would lose it, so those are advanced only in the second pass.
enum class UpdateFrom : unsigned char { list, new_moments, old_moments };

/// LAMB's second pass applies u to the parameters, scaled by the trust ratio. A list of updates takes the
/// place of the gradients.
template <bool Decoupled, bool Averages, bool AlwaysAdapts, UpdateFrom Source>
struct LambWeights : Formula<>, Settings {
  enum : bool { is_constructed_first = true };
  static constexpr int min_blocks(int /*bytes_read*/) { return Source == UpdateFrom::new_moments ? 6 : 1; }

  __device__ LambWeights(const ListParams& params, int tensor) : Settings(params, tensor) {
    if constexpr (Source == UpdateFrom::list) {
      take_given_norms(params, tensor);
    } else {
      adapt(params.found_norms[tensor], params.found_norms[params.table.tensors + tensor]);
    }
  }

  __device__ void step_of(State& x) const {
    if constexpr (Source == UpdateFrom::old_moments) {
      advance_lamb_moments<Decoupled, Averages>(*this, x);
    }
    const float u = Source == UpdateFrom::list ? x.g : lamb_update<Decoupled>(*this, x);
    x.p = fmaf(-rate_.fine, rate_.coarse * u, x.p);
  }

 private:
  __device__ void adapt(double p_norm, double u_norm) {
    const bool adapts = (AlwaysAdapts || decay != 0) && p_norm != 0 && u_norm != 0;
    rate_ = adapts ? Factor::quotient(lr * p_norm, u_norm) : Factor{lr};
  }

  __device__ void take_given_norms(const ListParams& params, int tensor) {
    const i64 index = params.norm_indices != nullptr ? params.norm_indices[tensor] : tensor;
    if (index < 0 || index >= params.norm_count) {
      raise_status(params.status, status_bit::bad_index);
      is_idle = params.status != nullptr;
      rate_ = {not_a_number()};
      return;
    }

    const float p_norm = params.norms[0][tensor];
    const float u_norm = params.norms[1][index];
    check_finite(p_norm);
    check_finite(u_norm);
    is_idle = !is_finite(p_norm) || !is_finite(u_norm);
    adapt(p_norm, u_norm);
  }

  Factor rate_{};
};

template <class Rule, Precision Where>
struct Optimizer : Rule {
  __device__ Optimizer(const ListParams& params, int tensor)
      : Rule(params, tensor), factor(gradient_factor(params.scaling, tensor)) {}

  /// A remainder is the f32's low half, as a signed number, so that the bf16 is the nearest one.
  __device__ void operator()(float& g, float& p, float& master, float& remainder, float& m, float& v,
                             float& extra) {
    const float joined = __uint_as_float(__float_as_uint(p) + static_cast<int>(remainder));
    const float precise = Where == Precision::masters ? master : joined;
    State x{factor.times(g), Where == Precision::own ? p : precise, m, v, extra, this->slow_path};
    this->step_of(x);

    p = master = x.p;
    if constexpr (Where == Precision::remainders) {
      // Rounding could carry a NaN's bits into zero.
      const unsigned bits = isnan(x.p) ? 0x7fff0000U : __float_as_uint(x.p);
      p = __uint_as_float((bits + 0x8000U) & 0xffff0000U);
      remainder = static_cast<short>(bits);
    }
  }

  Factor factor;
};

}  // namespace kiln
