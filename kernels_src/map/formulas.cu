// These formulas are the operations that kiln builds on `map`. Each gets its scalars, inputs and outputs.
#include "common/activations.cuh"
#include "map/elements.cuh"
#include "map/totals.cuh"  // The tests compile its kernels for every target with these formulas.

namespace kiln {

struct Add {
  static __device__ void apply(const float* alpha, float a, float b, float& y) { y = fmaf(*alpha, b, a); }
};

struct Convert {
  template <class X, class Y>
  static __device__ void apply(const float* /*scalars*/, X x, Y& y) {
    y = static_cast<Y>(x);
  }
};

/// Computes y = activation(gate) * up, or its gradients.
template <ActivationKind Kind>
struct GatedUnit {
  static __device__ void apply(const float* /*scalars*/, float gate, float up, float& y) {
    y = activated(Kind, Floats<1>{gate}).values[0] * up;
  }

  static __device__ void apply(const float* scalars, float dy, float gate, float up, float& dgate,
                               float& dup) {
    dgate = times_derivative(Kind, Floats<1>{dy}, Floats<1>{gate}).values[0] * up;
    apply(scalars, gate, dy, dup);
  }
};

}  // namespace kiln
