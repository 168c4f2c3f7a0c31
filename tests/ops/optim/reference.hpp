// The formulas of docs/operations/optim.md, for one tensor. The benchmarks use this file too.
#pragma once

#include <kiln/ops/optim.hpp>

#include "support/values.hpp"

namespace kiln::test {

inline Results times(const Results& x, Bounded factor) {
  return tabulate(x.size(), [&](std::size_t i) { return x[i] * factor; });
}

inline Bounded norm_of(const Results& x, ops::NormKind kind = ops::NormKind::l2) {
  if (kind == ops::NormKind::l2) {
    return sqrt(sum(tabulate(x.size(), [&](std::size_t i) { return x[i] * x[i]; })));
  }
  Bounded largest;
  for (const Bounded& it : x) {
    largest = {std::max(largest.value, std::fabs(it.value)), std::max(largest.error, it.error)};
  }
  return largest;
}

/// What unscales and clips gradients that have this `norm` as they are stored.
inline Bounded gradient_factor(Bounded scale, Bounded norm, double max_norm, double clip_eps) {
  const Bounded ratio = Bounded(max_norm) / (norm * scale + clip_eps);
  return max_norm > 0 && ratio.value < 1 ? scale * ratio : scale;
}

struct OptimizerState {
  Results p;
  Results m;
  Results v;
  Bounded norm = {};    ///< NovoGrad's
  Results update = {};  ///< LAMB's
};

enum class Optimizer : std::uint8_t { adam, sgd, adagrad, novograd, lamb };

/// The numbers are exact in f32. SGD's momentum and dampening are the betas.
struct OptimizerReference {
  Optimizer kind = Optimizer::adam;
  double lr = 0.125;
  double beta1 = 0.875;
  double beta2 = 1 - 0x1p-10;
  double eps = 0x1p-8;
  double decay = 0.25;
  bool corrects = true;
  bool decoupled = true;  ///< for SGD: the decay comes after the momentum
  bool averages = true;
  bool nesterov = false;
  bool always_adapt = false;
  bool start_at_zero = false;
  ops::AdamFormula formula = ops::AdamFormula::usual;
  ops::NormKind norm_kind = ops::NormKind::l2;

  [[nodiscard]] OptimizerState step(const Results& g, OptimizerState x, int t) const {
    if (kind == Optimizer::novograd) {
      x.norm = blended(x.norm, norm_of(g, norm_kind), t);
    }
    x.update =
        tabulate(g.size(), [&](std::size_t i) { return update(g[i], x.p[i], x.m[i], x.v[i], x.norm, t); });
    x.p = apply(x.p, x.update, kind == Optimizer::lamb ? trust(norm_of(x.p), norm_of(x.update)) : 1);
    return x;
  }

  [[nodiscard]] Bounded trust(Bounded p_norm, Bounded u_norm) const {
    return (always_adapt || decay != 0) && p_norm.value != 0 && u_norm.value != 0 ? p_norm / u_norm : 1;
  }

  [[nodiscard]] Results apply(const Results& p, const Results& u, Bounded ratio) const {
    return tabulate(p.size(), [&](std::size_t i) { return p[i] - ratio * lr * u[i]; });
  }

 private:
  /// A logarithm, a product and an exponential, each good to two roundings.
  [[nodiscard]] Bounded correction(double beta, int t) const {
    return corrects ? rounded(1 - std::pow(beta, t), 0, 6) : 1;
  }

  [[nodiscard]] Bounded blended(Bounded before, Bounded now, int t) const {
    const Bounded old = (t == 1 || before.value == 0) && !start_at_zero ? now : before;
    return norm_kind == ops::NormKind::l2 ? sqrt(old * old * beta2 + now * now * (1 - beta2))
                                          : old * beta2 + now * (1 - beta2);
  }

  /// Advances the moments, and returns what lr multiplies.
  Bounded update(Bounded gradient, Bounded p, Bounded& m, Bounded& v, Bounded norm, int t) const {
    const Bounded early = decoupled ? 0 : p * decay;
    const Bounded late = decoupled ? p * decay : 0;
    const Bounded g = gradient + early;
    if (kind == Optimizer::sgd) {
      return with_momentum(g, m, t) + late;
    }
    if (kind == Optimizer::adagrad) {
      v = v + g * g;
      return g / (sqrt(v) + eps) + late;
    }

    const Bounded c1 = correction(beta1, t);
    const Bounded root_c2 = sqrt(correction(beta2, t));
    const double beta3 = averages ? 1 - beta1 : 1;
    if (kind == Optimizer::novograd) {
      const Bounded q = norm / root_c2 + eps;
      m = m * beta1 + (decoupled ? gradient : gradient / q + early) * beta3;
      return decoupled ? m / (c1 * q) + late : m / c1;
    }

    m = m * beta1 + g * beta3;
    v = v * beta2 + g * g * (1 - beta2);
    if (formula == ops::AdamFormula::usual) {
      return m / c1 / (sqrt(v) / root_c2 + eps) + late;
    }
    const Bounded q = formula == ops::AdamFormula::older_eps_inside_root ? sqrt(v + eps) : sqrt(v) + eps;
    return root_c2 / c1 * (m / q + late);
  }

  Bounded with_momentum(Bounded g, Bounded& m, int t) const {
    if (beta1 == 0) {
      return g;
    }
    m = t == 1 ? g : m * beta1 + g * (1 - beta2);
    return nesterov ? g + m * beta1 : m;
  }
};

}  // namespace kiln::test
