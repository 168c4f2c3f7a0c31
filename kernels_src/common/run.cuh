// A run is a few elements of a tensor that lie a fixed stride apart. It moves in vector accesses if they are
// adjacent and aligned, and else an element at a time. So one kernel serves every layout.
#pragma once

#include "common/optional.cuh"
#include "common/pack.cuh"

namespace kiln {

/// Says how elements of type T are computed with: `Value` is their type in arithmetic, and `Bits` in memory.
template <class T>
struct Arithmetic {
  using Value = float;
  using Bits = Optional<sizeof(T) == 4, unsigned, unsigned short>;
  enum : bool { is_integer = false };
};

template <class V, class B, class Signed>
struct IntegerArithmetic {
  using Value = V;
  using Bits = B;
  enum : bool { is_integer = true };

  static __device__ Value from(Bits bits) { return static_cast<Signed>(bits); }
};

template <>
struct Arithmetic<u8> : IntegerArithmetic<int, u8, u8> {};
template <>
struct Arithmetic<i16> : IntegerArithmetic<int, unsigned short, short> {};
template <>
struct Arithmetic<i32> : IntegerArithmetic<int, unsigned, int> {};
template <>
struct Arithmetic<i64> : IntegerArithmetic<i64, u64, i64> {};

/// Names the elements of a run that lie within the tensor.
struct Extent {
  int begin;
  int end;

  __device__ bool has(int i) const { return i >= begin && i < end; }
};

/// Holds N elements of type T as they lie in memory. They must fill whole words.
template <class T, int N>
class Run {
 public:
  using Value = typename Arithmetic<T>::Value;
  using Bits = typename Arithmetic<T>::Bits;

  /// Loads the elements in `extent`, which must not be empty. The others repeat the first of those, so that
  /// arithmetic on them is harmless.
  static __device__ Run load(const T* first, i64 stride, Extent extent) {
    Run run;
    const auto* element = reinterpret_cast<const Bits*>(first);
    if (is_vector(first, stride, extent)) {
#pragma unroll
      for (int i = 0; i < word_count / access_words; ++i) {
        run.accesses_[i] = reinterpret_cast<const Access*>(first)[i];
      }
    } else if (stride == 0) {
      const Bits only = *element;
      run = of([&](int) { return only; });
    } else if (stride == 1 && extent.end - extent.begin == N) {
      run = of([&](int i) { return element[i]; });
    } else {
      run = of([&](int i) { return element[(extent.has(i) ? i : extent.begin) * stride]; });
    }
    return run;
  }

  /// Returns the run whose element i has the bits `bits_at(i)`.
  template <class BitsAt>
  static __device__ Run of(BitsAt bits_at) {
    Run run{};
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const Bits bits = bits_at(i);
      run.word(i * bytes / 4) |= static_cast<unsigned>(bits) << (i * bytes % 4 * 8);
      if constexpr (bytes == 8) {
        run.word(2 * i + 1) = static_cast<unsigned>(bits >> 32);
      }
    }
    return run;
  }

  /// Rounds floats to nearest, and cuts integers down to their low bits.
  static __device__ Run round(const Value (&values)[N]) {
    if constexpr (Arithmetic<T>::is_integer) {
      return of([&](int i) { return static_cast<Bits>(values[i]); });
    } else {
      Run run;
#pragma unroll
      for (int i = 0; i < word_count; ++i) {
        run.word(i) = Word<T>::make(values + i * Word<T>::count);
      }
      return run;
    }
  }

  __device__ void store(T* first, i64 stride, Extent extent) const {
    if (is_vector(first, stride, extent)) {
#pragma unroll
      for (int i = 0; i < word_count / access_words; ++i) {
        reinterpret_cast<Access*>(first)[i] = accesses_[i];
      }
      return;
    }
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (extent.has(i)) {
        reinterpret_cast<Bits*>(first)[i * stride] = bits(i);
      }
    }
  }

  __device__ Bits bits(int i) const {
    if constexpr (bytes == 8) {
      return u64{word(2 * i + 1)} << 32 | word(2 * i);
    } else {
      return static_cast<Bits>(word(i * bytes / 4) >> (i * bytes % 4 * 8));
    }
  }

  __device__ Value operator[](int i) const {
    if constexpr (Arithmetic<T>::is_integer) {
      return Arithmetic<T>::from(bits(i));
    } else {
      return Word<T>::get(word(i / Word<T>::count), i % Word<T>::count);
    }
  }

  __device__ Floats<N> to_floats() const {
    return Floats<N>().map([&](float, int i) { return (*this)[i]; });
  }

 private:
  enum : int { bytes = sizeof(T), word_count = N * bytes / 4 };
  using Access = Words<(word_count < 4 ? word_count : 4)>;
  enum : int { access_words = sizeof(Access) / 4 };

  static __device__ bool is_vector(const T* first, i64 stride, Extent extent) {
    return stride == 1 && extent.end - extent.begin == N &&
           reinterpret_cast<size_t>(first) % sizeof(Access) == 0;
  }

  __device__ unsigned& word(int index) {
    return accesses_[index / access_words].values[index % access_words];
  }
  __device__ unsigned word(int index) const {
    return accesses_[index / access_words].values[index % access_words];
  }

  Access accesses_[word_count / access_words];
};

}  // namespace kiln
