// Philox 4x32, by Salmon, Moraes, Dror and Shaw (2011), makes random bits as a function of a key and a
// counter.
#pragma once

#include "common/pack.cuh"
#include "common/random_params.hpp"

namespace kiln {

/// Returns 128 random bits. Seven rounds are the fewest that pass the statistical tests of Philox's authors.
template <int Rounds = 7>
__device__ inline Words<4> philox(u64 key, Words<4> counter) {
  auto low_key = static_cast<unsigned>(key);
  auto high_key = static_cast<unsigned>(key >> 32);
#pragma unroll
  for (int round = 0; round < Rounds; ++round) {
    constexpr unsigned first_factor = 0xd2511f53U;
    constexpr unsigned second_factor = 0xcd9e8d57U;
    const auto [first, second, third, fourth] = counter.values;
    counter = {__umulhi(second_factor, third) ^ second ^ low_key, second_factor * third,
               __umulhi(first_factor, first) ^ fourth ^ high_key, first_factor * first};
    low_key += 0x9e3779b9U;
    high_key += 0xbb67ae85U;
  }
  return counter;
}

/// Gives random bits as a function of a seed, an offset and three numbers that name a place.
class RandomBits {
 public:
  __device__ explicit RandomBits(const RandomParams& params) {
    const u64 seed = params.seed + (params.state != nullptr ? params.state[0] : 0);
    const u64 offset = params.offset + (params.state != nullptr ? params.state[1] : 0);

    // The counter has room for only half of the offset, so the other half is mixed into the key.
    key_ = seed + (offset >> 32) * 0x9e3779b97f4a7c15ULL;
    offset_ = static_cast<unsigned>(offset);
  }

  __device__ Words<4> at(unsigned first, unsigned second, unsigned third) const {
    return philox(key_, {first, second, third, offset_});
  }

 private:
  u64 key_;
  unsigned offset_;
};

/// Returns number `index` of the eight 16-bit halves in `bits`.
__device__ inline unsigned half_word(const Words<4>& bits, unsigned index) {
  const auto of_pair = [&](int first) {
    return (index & 2) == 0 ? bits.values[first] : bits.values[first + 1];
  };
  return (index < 4 ? of_pair(0) : of_pair(2)) >> index % 2 * 16 & 0xffffU;
}

}  // namespace kiln
