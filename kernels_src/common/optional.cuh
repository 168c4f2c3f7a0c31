// Parts of a kernel that an option leaves out.
#pragma once

namespace kiln {

/// Stands in for a row, a queue of rows or a set of sums. It does nothing, and reads as zeros.
struct Absent {
  template <class... Ignored>
  __device__ explicit Absent(Ignored&&... /*ignored*/) {}

  template <class AnyPiece>
  __device__ auto operator[](const AnyPiece& piece) const {
    return piece.zeros();
  }

  template <class AnyPiece>
  __device__ auto read(unsigned /*round*/, const AnyPiece& piece) const {
    return piece.zeros();
  }

  __device__ static float read(unsigned /*round*/) { return 0; }

  template <class... Ignored>
  __device__ void fetch(const Ignored&... /*ignored*/) const {}
  template <class... Ignored>
  __device__ void add(const Ignored&... /*ignored*/) const {}
  template <class... Ignored>
  __device__ void flush(const Ignored&... /*ignored*/) const {}
};

template <bool Wanted, class T>
struct Choice {
  using Type = T;
};

template <class T>
struct Choice<false, T> {
  using Type = Absent;
};

template <bool Wanted, class T>
using Optional = typename Choice<Wanted, T>::Type;

}  // namespace kiln
