// Neighbouring elements that move between memory and registers in 8- or 16-byte accesses.
#pragma once

#include "common/floats.cuh"
#include "common/types.cuh"

namespace kiln {

/// What a load may assume of its data. Neither kind carries a cache hint: on an H100, streaming hints gained
/// at most half a percent on aligned rows, and lost two or three on others.
enum class Access {
  plain,     ///< the kernel may overwrite it, as in place
  constant,  ///< nothing writes it while the kernel runs, so the load may move ahead of stores
};

/// The words of one load or store instruction.
template <int Count>
struct __align__(4 * Count) Words {
  unsigned values[Count];

  static __device__ Words load_constant(const Words* address) {
    if constexpr (Count == 4) {
      const uint4 words = __ldg(reinterpret_cast<const uint4*>(address));
      return {words.x, words.y, words.z, words.w};
    } else {
      const uint2 words = __ldg(reinterpret_cast<const uint2*>(address));
      return {words.x, words.y};
    }
  }
};

/// N elements of type T as they lie in memory: 16-bit data takes half the registers of its floats.
template <class T, int N>
struct Pack {
  static constexpr int word_count = N / Word<T>::count;
  static constexpr int access_words = word_count < 4 ? word_count : 4;
  static constexpr int alignment = 4 * access_words;

  unsigned words[word_count];

  /// The number of bytes by which `address` lies past the last aligned one.
  static __device__ unsigned misalignment(const T* address) {
    return static_cast<unsigned>(reinterpret_cast<size_t>(address)) % alignment;
  }

  /// Loads from an aligned address.
  template <Access How>
  static __device__ Pack load(const T* address) {
    Pack pack;
    load_words<How, word_count>(pack.words, address);
    return pack;
  }

  /// Loads from any address, by fetching the aligned words around it and shifting them into place. The
  /// N elements before the pack and the N after it must be readable. `skew` is `misalignment(address)`,
  /// which callers work out once for many packs.
  template <Access How>
  static __device__ Pack load_skewed(const T* address, unsigned skew) {
    constexpr int window_words = word_count + access_words;
    unsigned window[window_words];
    load_words<How, window_words>(window, reinterpret_cast<const char*>(address) - skew);

    // Registers cannot be indexed at run time, so whole words move by one conditional step per bit.
#pragma unroll
    for (int step = access_words / 2; step > 0; step /= 2) {
#pragma unroll
      for (int i = 0; i + step < window_words; ++i) {
        window[i] = (skew & (4 * step)) != 0 ? window[i + step] : window[i];
      }
    }

    Pack pack;
#pragma unroll
    for (int i = 0; i < word_count; ++i) {
      pack.words[i] = sizeof(T) == 4 ? window[i] : __funnelshift_r(window[i], window[i + 1], 8 * skew);
    }
    return pack;
  }

  /// Rounds `floats` and stores them at an aligned address.
  static __device__ void store(T* address, const Floats<N>& floats) {
#pragma unroll
    for (int chunk = 0; chunk < word_count / access_words; ++chunk) {
      Words<access_words> rounded;
#pragma unroll
      for (int i = 0; i < access_words; ++i) {
        rounded.values[i] = Word<T>::make(floats.values + (chunk * access_words + i) * Word<T>::count);
      }
      reinterpret_cast<Words<access_words>*>(address)[chunk] = rounded;
    }
  }

  __device__ Floats<N> to_floats() const {
    Floats<N> floats;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      floats.values[i] = Word<T>::get(words[i / Word<T>::count], i % Word<T>::count);
    }
    return floats;
  }

 private:
  template <Access How, int Count>
  static __device__ void load_words(unsigned* destination, const void* address) {
    using Chunk = Words<access_words>;
#pragma unroll
    for (int i = 0; i < Count / access_words; ++i) {
      const Chunk* const source = static_cast<const Chunk*>(address) + i;
      const Chunk chunk = How == Access::constant ? Chunk::load_constant(source) : *source;
#pragma unroll
      for (int word = 0; word < access_words; ++word) {
        destination[i * access_words + word] = chunk.values[word];
      }
    }
  }
};

}  // namespace kiln
