// A pack is a few neighbouring elements that move between memory and registers in vector accesses of up to 16
// bytes.
#pragma once

#include "common/floats.cuh"
#include "common/types.cuh"

namespace kiln {

/// Holds the words of one vector load or store. No access carries a cache hint: on an H100, streaming hints
/// gained at most half a percent on aligned rows, and lost two or three on others.
template <int Count>
struct __align__(4 * Count) Words {
  unsigned values[Count];
};

/// Holds N elements of type T as they lie in memory, so that 16-bit data takes half the registers of its
/// floats.
template <class T, int N>
struct Pack {
  enum : int {
    word_count = N / Word<T>::count,
    access_words = word_count < 4 ? word_count : 4,
    alignment = 4 * access_words,
  };

  unsigned words[word_count];

  /// Returns the number of bytes by which `address` lies past an aligned address.
  static __device__ unsigned misalignment(const T* address) {
    return static_cast<unsigned>(reinterpret_cast<size_t>(address)) % alignment;
  }

  /// Loads from an aligned address.
  static __device__ Pack load(const T* address) {
    Pack pack;
    load_words<word_count>(pack.words, address);
    return pack;
  }

  /// Loads from any address, by fetching the aligned words around it and shifting them into place. The
  /// N elements before the pack and the N after it must be readable. `misaligned_bytes` is
  /// `misalignment(address)`, which callers work out once for many packs.
  static __device__ Pack load_unaligned(const T* address, unsigned misaligned_bytes) {
    constexpr int window_words = word_count + access_words;
    unsigned window[window_words];
    load_words<window_words>(window, reinterpret_cast<const char*>(address) - misaligned_bytes);

    // Registers cannot be indexed at run time, so whole words move by one conditional step per bit.
#pragma unroll
    for (int step = access_words / 2; step > 0; step /= 2) {
#pragma unroll
      for (int i = 0; i + step < window_words; ++i) {
        window[i] = (misaligned_bytes & (4 * step)) != 0 ? window[i + step] : window[i];
      }
    }

    Pack pack;
#pragma unroll
    for (int i = 0; i < word_count; ++i) {
      pack.words[i] =
          sizeof(T) == 4 ? window[i] : __funnelshift_r(window[i], window[i + 1], 8 * misaligned_bytes);
    }
    return pack;
  }

  /// Starts a copy between aligned addresses, which `ptx::await_copies` waits for.
  static __device__ void copy_to_shared(T* shared, const T* global) {
#pragma unroll
    for (int i = 0; i < N; i += alignment / sizeof(T)) {
      ptx::copy_to_shared<alignment>(shared + i, global + i);
    }
  }

  static __device__ Pack round(const Floats<N>& floats) {
    Pack pack;
#pragma unroll
    for (int i = 0; i < word_count; ++i) {
      pack.words[i] = Word<T>::make(floats.values + i * Word<T>::count);
    }
    return pack;
  }

  /// Stores at an aligned address.
  __device__ void store(T* address) const {
#pragma unroll
    for (int i = 0; i < word_count / access_words; ++i) {
      Access access;
#pragma unroll
      for (int word = 0; word < access_words; ++word) {
        access.values[word] = words[i * access_words + word];
      }
      reinterpret_cast<Access*>(address)[i] = access;
    }
  }

  /// Does the same in global memory, where `store` has been seen to fall apart into single words.
  __device__ void store_whole(T* global) const {
    if constexpr (word_count == 4) {
      ptx::store_four(global, words);
    } else {
      store(global);
    }
  }

  /// Returns a copy that the optimiser cannot see through. Use it in each of several passes over a pack.
  /// Otherwise the optimiser keeps the floats of one pass for the next, in twice the registers.
  __device__ Pack opaque() const {
    Pack pack;
#pragma unroll
    for (int i = 0; i < word_count; ++i) {
      pack.words[i] = ptx::opaque(words[i]);
    }
    return pack;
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
  using Access = Words<access_words>;

  template <int Count>
  static __device__ void load_words(unsigned (&destination)[Count], const void* address) {
#pragma unroll
    for (int i = 0; i < Count / access_words; ++i) {
      const Access access = static_cast<const Access*>(address)[i];
#pragma unroll
      for (int word = 0; word < access_words; ++word) {
        destination[i * access_words + word] = access.values[word];
      }
    }
  }
};

/// A pack of one element serves data that is not aligned.
template <class T>
struct Pack<T, 1> {
  T element;

  static __device__ Pack load(const T* address) { return {*address}; }
  static __device__ Pack round(const Floats<1>& floats) { return {from_float<T>(floats.values[0])}; }
  __device__ void store(T* address) const { *address = element; }
  __device__ void store_whole(T* global) const { store(global); }
  __device__ Pack opaque() const { return *this; }
  __device__ Floats<1> to_floats() const { return {to_float(element)}; }
};

/// Loads the pack at element `offset` of `data`, or returns zeros if `data` is null.
template <int N, class T>
__device__ inline Pack<T, N> load_or_zeros(const void* data, i64 offset) {
  return data != nullptr ? Pack<T, N>::load(static_cast<const T*>(data) + offset) : Pack<T, N>();
}

template <class T, int N>
__device__ inline void store_rounded(void* data, i64 offset, const Floats<N>& floats) {
  Pack<T, N>::round(floats).store(static_cast<T*>(data) + offset);
}

}  // namespace kiln
