// `Optional<Wanted, T>` lets a template argument remove a part of a kernel, with no `if` at each use.
#pragma once

namespace kiln {

/// Stands in for a row, a queue of rows or a set of sums. It does nothing, and reads as zeros.
struct Absent {
  template <class... Ignored>
  __device__ explicit Absent(Ignored&&... /*ignored*/) {}

  template <class AnyChunk>
  __device__ auto operator[](const AnyChunk& chunk) const {
    return chunk.zeros();
  }

  template <class AnyChunk>
  __device__ auto read(unsigned /*round*/, const AnyChunk& chunk) const {
    return chunk.zeros();
  }

  __device__ static float read(unsigned /*round*/) { return 0; }

  template <class... Ignored>
  __device__ void fetch(const Ignored&... /*ignored*/) const {}
  template <class... Ignored>
  __device__ void add(const Ignored&... /*ignored*/) const {}
  template <auto, class... Ignored>
  __device__ void flush(const Ignored&... /*ignored*/) const {}
};

template <bool Wanted, class T, class StandIn>
struct OptionalType {
  using Type = T;
};

template <class T, class StandIn>
struct OptionalType<false, T, StandIn> {
  using Type = StandIn;
};

template <bool Wanted, class T, class StandIn = Absent>
using Optional = typename OptionalType<Wanted, T, StandIn>::Type;

}  // namespace kiln
