// Neighbouring elements that move between memory and registers in 8- or 16-byte accesses.
#pragma once

#include "common/floats.cuh"
#include "common/ptx.cuh"
#include "common/types.cuh"

namespace kiln {

/// What a load expects of its data, which decides how it is cached.
enum class Access {
  once,      ///< read by one thread, and perhaps overwritten by it later
  constant,  ///< read by many blocks, and never written while the kernel runs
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
    static_assert(word_count == access_words, "a stored pack is one access");
    unsigned rounded[word_count];
#pragma unroll
    for (int i = 0; i < word_count; ++i) {
      rounded[i] = Word<T>::make(floats.values + i * Word<T>::count);
    }
    ptx::store<word_count>(address, rounded);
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
#pragma unroll
    for (int i = 0; i < Count; i += access_words) {
      const unsigned* source = static_cast<const unsigned*>(address) + i;
      if constexpr (How == Access::once) {
        ptx::load_once<access_words>(destination + i, source);
      } else {
        ptx::load_constant<access_words>(destination + i, source);
      }
    }
  }
};

}  // namespace kiln
