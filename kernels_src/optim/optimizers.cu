// The optimizers, as formulas for the engine of optim/engine.cuh.
//
// Each is a rule for one element, in the letters of docs/operations/optim.md. `Optimizer` wraps it in what
// all share: scaling the gradient, and keeping the parameter in whichever precision the caller has. Each
// fused multiply-add is spelled out, or the compiler's choice of them, and so the bits, would vary with that.
#include "common/status.cuh"
#include "optim/engine.cuh"

namespace kiln {

/// One tensor's settings. c1 and c2 are the bias corrections.
struct Settings {
  __device__ Settings(const ListParams& params, int tensor)
      : lr(params.hyperparameters[lr_setting].of(tensor)),
        beta1(params.hyperparameters[beta1_setting].of(tensor)),
        beta2(params.hyperparameters[beta2_setting].of(tensor)),
        eps(params.hyperparameters[eps_setting].of(tensor)),
        decay(params.hyperparameters[decay_setting].of(tensor)),
        step(params.step.of(tensor)) {
    const auto t = static_cast<float>(max(step, 1));  // one on the device is unchecked

    // 1 - beta^t, in a form that keeps its digits where beta is near 1.
    if (params.hyperparameters[correction_setting].of(tensor) != 0) {
      inverse_c1 = -1 / expm1f(t * log1pf(beta1 - 1));
      inverse_root_c2 = rsqrtf(-expm1f(t * log1pf(beta2 - 1)));
    }
  }

  float lr;
  float beta1;
  float beta2;
  float eps;
  float decay;
  int step;
  float inverse_c1 = 1;
  float inverse_root_c2 = 1;
};

/// One element's values, as a rule reads and changes them.
struct State {
  float g;
  float p;
  float& m;
  float& v;
  float& extra;  ///< an output
};

/// A moment's next value, of which `term` makes up this `share`.
__device__ inline float blended(float beta, float moment, float share, float term) {
  return fmaf(beta, moment, share * term);
}

/// With weight decay added, if it belongs `Here`.
template <bool Here>
__device__ inline float decayed(float value, float decay, float p) {
  return Here ? fmaf(decay, p, value) : value;
}

enum class Eps : unsigned char { corrected, outside_root, inside_root };
enum class Direction : unsigned char { forward, reversible, undo };

template <bool Decoupled, Eps Where, Direction Way>
struct Adam : Formula<Way == Direction::reversible ? Measure::largest : Measure::nothing>, Settings {
  __device__ Adam(const ListParams& params, int tensor) : Settings(params, tensor) {}

  __device__ void step_of(State& x) {
    x.extra = x.g;
    if (Way != Direction::forward && !is_finite(x.g)) {
      this->take_measure(0, 1);
      this->watch(x.g);
      return;
    }

    const float rate = Where == Eps::corrected ? lr * inverse_c1 : lr * inverse_c1 / inverse_root_c2;
    const float shrink = Decoupled ? (Where == Eps::corrected ? lr : rate) * decay : 0;
    if constexpr (Way == Direction::undo) {
      x.p = fmaf(rate, x.m / denominator(x.v), x.p) / (1 - shrink);
      x.m = fmaf(beta1 - 1, x.g, x.m) / beta1;
      x.v = fmaxf(0, fmaf((beta2 - 1) * x.g, x.g, x.v) / beta2);
    } else {
      const float g = decayed<!Decoupled>(x.g, decay, x.p);
      x.m = blended(beta1, x.m, 1 - beta1, g);
      x.v = blended(beta2, x.v, (1 - beta2) * g, g);
      x.p -= fmaf(rate, x.m / denominator(x.v), shrink * x.p);
    }
  }

  __device__ float denominator(float v) const {
    return Where == Eps::inside_root ? sqrtf(v + eps)
                                     : fmaf(sqrtf(v), Where == Eps::corrected ? inverse_root_c2 : 1, eps);
  }
};

template <bool Decoupled>
struct Adagrad : Formula<>, Settings {
  __device__ Adagrad(const ListParams& params, int tensor) : Settings(params, tensor) {}

  __device__ void step_of(State& x) const {
    const float g = decayed<!Decoupled>(x.g, decay, x.p);
    x.v = fmaf(g, g, x.v);
    x.p = fmaf(-lr, decayed<Decoupled>(g / (sqrtf(x.v) + eps), decay, x.p), x.p);
  }
};

template <bool Nesterov, bool DecaysLast>
struct Sgd : Formula<>, Settings {
  __device__ Sgd(const ListParams& params, int tensor) : Settings(params, tensor) {}

  __device__ void step_of(State& x) const {
    const float momentum = beta1;
    const float dampening = beta2;
    float g = decayed<!DecaysLast>(x.g, decay, x.p);
    if (momentum != 0) {
      x.m = step == 1 ? g : blended(momentum, x.m, 1 - dampening, g);
      g = Nesterov ? fmaf(momentum, x.m, g) : x.m;
    }
    x.p = fmaf(-lr, decayed<DecaysLast>(g, decay, x.p), x.p);
  }
};

template <bool Decoupled, bool Averages>
struct NovoGrad : Formula<>, Settings {
  __device__ NovoGrad(const ListParams& params, int tensor)
      : Settings(params, tensor), inverse_q(1 / fmaf(params.second_moments[tensor], inverse_root_c2, eps)) {}

  __device__ void step_of(State& x) const {
    const float beta3 = Averages ? 1 - beta1 : 1;
    if constexpr (Decoupled) {
      x.m = blended(beta1, x.m, beta3, x.g);
      x.p = fmaf(-lr, fmaf(decay, x.p, x.m * inverse_c1 * inverse_q), x.p);
    } else {
      x.m = blended(beta1, x.m, beta3, fmaf(decay, x.p, x.g * inverse_q));
      x.p = fmaf(-lr * x.m, inverse_c1, x.p);
    }
  }

  float inverse_q;
};

template <bool Decoupled>
__device__ inline float lamb_update(const Settings& s, const State& x) {
  return decayed<Decoupled>(x.m * s.inverse_c1 / fmaf(sqrtf(x.v), s.inverse_root_c2, s.eps), s.decay, x.p);
}

template <bool Decoupled, bool Averages>
__device__ inline void advance_lamb_moments(const Settings& s, State& x) {
  const float g = decayed<!Decoupled>(x.g, s.decay, x.p);
  x.m = blended(s.beta1, x.m, Averages ? 1 - s.beta1 : 1, g);
  x.v = blended(s.beta2, x.v, (1 - s.beta2) * g, g);
}

/// LAMB's first pass: the moments, the update u, and the norms of p and u.
template <bool Decoupled, bool Averages>
struct LambMoments : Formula<Measure::squares>, Settings {
  __device__ LambMoments(const ListParams& params, int tensor) : Settings(params, tensor) {}

  __device__ void step_of(State& x) {
    advance_lamb_moments<Decoupled, Averages>(*this, x);
    x.extra = lamb_update<Decoupled>(*this, x);
    take_measure(0, x.p);
    take_measure(1, x.extra);
  }
};

/// Where the second pass gets u. Making it again from the new moments moves no more bytes than storing it
/// would. Moments of 16 bits would lose it, so those are advanced only now.
enum class UpdateFrom : unsigned char { list, new_moments, old_moments };

/// LAMB's second pass. A list of updates takes the place of the gradients.
template <bool Decoupled, bool Averages, bool AlwaysAdapts, UpdateFrom Source>
struct LambWeights : Formula<>, Settings {
  __device__ LambWeights(const ListParams& params, int tensor) : Settings(params, tensor) {
    const i64 index = params.norm_indices != nullptr ? params.norm_indices[tensor] : tensor;
    is_idle = index < 0 || index >= params.norm_count;
    if (is_idle) {
      raise_status(params.status, status_bit::bad_index);
      return;
    }

    const float p_norm = params.norms[0][tensor];
    const float u_norm = params.norms[1][index];
    rate = (AlwaysAdapts || decay != 0) && p_norm != 0 && u_norm != 0 ? lr * (p_norm / u_norm) : lr;
  }

  __device__ void step_of(State& x) const {
    if constexpr (Source == UpdateFrom::old_moments) {
      advance_lamb_moments<Decoupled, Averages>(*this, x);
    }
    x.p = fmaf(-rate, Source == UpdateFrom::list ? x.g : lamb_update<Decoupled>(*this, x), x.p);
  }

  float rate = 0;
};

template <class Rule, Precision Where>
struct Optimizer : Rule {
  __device__ Optimizer(const ListParams& params, int tensor)
      : Rule(params, tensor), factor(factor_of(params.scaling, tensor)) {}

  /// A remainder is the f32's low half, as a signed number, so that the bf16 is the nearest one.
  __device__ void operator()(float& g, float& p, float& master, float& remainder, float& m, float& v,
                             float& extra) {
    const float joined = __uint_as_float(__float_as_uint(p) + static_cast<int>(remainder));
    const float precise = Where == Precision::masters ? master : joined;
    State x{g * factor, Where == Precision::own ? p : precise, m, v, extra};
    this->step_of(x);

    p = master = x.p;
    if constexpr (Where == Precision::remainders) {
      // Rounding could carry a NaN's bits into zero.
      const unsigned bits = isnan(x.p) ? 0x7fff0000U : __float_as_uint(x.p);
      p = __uint_as_float((bits + 0x8000U) & 0xffff0000U);
      remainder = static_cast<short>(bits);
    }
  }

  float factor;
};

}  // namespace kiln
