// The host names an activation to the kernels with this enumeration, and both compile this file.
#pragma once

namespace kiln {

/// Mirrors `ops::Activation`. Kernels branch on it at run time, once for a whole pack, so that all
/// activations share one binary.
enum class ActivationKind : unsigned char { none, relu, gelu_tanh, gelu_erf, sigmoid, silu };

}  // namespace kiln
