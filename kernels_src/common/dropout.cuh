// Dropout draws its bits as a function of a seed, an offset and an element's place. So a backward pass can
// draw them again, whatever tiles it uses.
#pragma once

#include "common/dropout_params.hpp"
#include "common/philox.cuh"

namespace kiln {

class Dropout {
 public:
  __device__ explicit Dropout(const DropoutParams& params)
      : random_(params.random), to_sign_bits_(((1U << dropout_bits) - params.dropped_below) * 0x10001U) {}

  /// Decides on the eight elements that three numbers name. Each gets half a word, which is all ones if it is
  /// kept and else zero.
  __device__ Words<4> kept(unsigned first, unsigned second, unsigned third) const {
    Words<4> bits = random_.at(first, second, third);
#pragma unroll
    for (unsigned& word : bits.values) {
      word = ptx::spread_signs((word & 0x7fff7fffU) + to_sign_bits_);
    }
    return bits;
  }

 private:
  RandomBits random_;
  unsigned to_sign_bits_;  ///< makes a number that is kept carry into the highest bit of its half
};

/// Returns `value` if half number `index` of the word `kept` says so, and else 0.
__device__ inline float kept_or_zero(float value, unsigned kept, int index) {
  return (kept & 1U << 16 * index) != 0 ? value : 0;
}

}  // namespace kiln
