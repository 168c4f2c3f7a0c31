// The engine for lists of tensors: one launch applies a formula to every element of them all.
//
// A block takes a chunk of one tensor, or an equal part of one, and finds it in a table on the device. Each
// thread loads all its packs of every list before it computes, so that enough bytes are in flight to fill the
// bus. A tensor's last few elements, and a tensor whose lists are not all aligned, go element by element.
#pragma once

#include "common/pack.cuh"
#include "optim/table.cuh"

namespace kiln {

/// How a formula uses a list. One that it does not read gives zeros.
template <class T, bool Reads, bool Writes>
struct List {
  using Type = T;
  enum : bool { reads = Reads, writes = Writes };
};

using NoList = List<f32, false, false>;

/// The base of the formulas. Each is made from the parameters and a tensor's index, and is then called with a
/// `float&` for each list.
template <Measure Which = Measure::nothing>
struct Formula {
  static constexpr Measure measure() { return Which; }

  /// Has the overflow flag raised if `value` is infinite or NaN.
  __device__ void watch(float value) { poison = fmaf(value, 0, poison); }

  __device__ void take_measure(int which, float value) {
    if constexpr (Which == Measure::squares) {
      measures.values[which] = fmaf(value, value, measures.values[which]);
    } else if constexpr (Which == Measure::largest) {
      measures.values[which] =
          Largest::of(measures.values[which], __uint_as_float(__float_as_uint(value) << 1 >> 1));
    }
  }

  Floats<2> measures{};
  float poison = 0;
  bool is_idle = false;  ///< for this tensor. Not for a formula that measures
};

template <class L>
struct Cursor {
  typename L::Type* data;

  template <int N>
  __device__ bool is_aligned() const {
    return !(L::reads || L::writes) || Pack<typename L::Type, N>::misalignment(data) == 0;
  }
};

/// N elements of a list, in registers.
template <class L, int N>
struct Elements {
  using T = typename L::Type;

  Floats<N> floats;
  T* address;

  __device__ void store() const {
    if constexpr (L::writes && N == 1) {
      *address = from_float<T>(floats.values[0]);
    } else if constexpr (L::writes) {
      Pack<T, N>::round(floats).store(address);
    }
  }
};

/// Where a thread's groups of N elements lie in its chunk.
template <int N, int Slots, int Threads>
struct Stride {
  enum : int { size = N, slots = Slots };

  int first;
  int end;

  __device__ int at(int slot) const { return first + (slot * Threads + static_cast<int>(threadIdx.x)) * N; }
  __device__ bool has(int slot) const { return at(slot) < end; }
};

/// A thread's elements of one list. Making it starts the loads.
template <class L, class Places>
class Loaded {
 public:
  __device__ Loaded(Cursor<L> cursor, const Places& places) : data_(cursor.data) {
#pragma unroll
    for (int slot = 0; slot < Places::slots; ++slot) {
      if constexpr (L::reads && Places::size == 1) {
        elements_[slot] = places.has(slot) ? data_[places.at(slot)] : T();
      } else if constexpr (L::reads) {
        packs_[slot] = places.has(slot) ? Packed::load(data_ + places.at(slot)) : Packed();
      }
    }
  }

  __device__ Elements<L, Places::size> elements(const Places& places, int slot) const {
    if constexpr (!L::reads) {
      return {{}, L::writes ? data_ + places.at(slot) : nullptr};
    } else if constexpr (Places::size == 1) {
      return {{to_float(elements_[slot])}, data_ + places.at(slot)};
    } else {
      return {packs_[slot].to_floats(), data_ + places.at(slot)};
    }
  }

 private:
  using T = typename L::Type;
  using Packed = Pack<T, Places::size == 1 ? 4 : Places::size>;

  T* data_;
  T elements_[Places::slots];  // of which one kind is used; the other costs no register
  Packed packs_[Places::slots];
};

template <int N, class F, class... Lists>
__device__ inline void apply(F& formula, Elements<Lists, N>... elements) {
#pragma unroll
  for (int i = 0; i < N; ++i) {
    formula(elements.floats.values[i]...);
  }
  (elements.store(), ...);
}

template <class F, class Places, class... Lists>
__device__ inline void apply_to_slots(F& formula, const Places& places,
                                      const Loaded<Lists, Places>&... loaded) {
#pragma unroll
  for (int slot = 0; slot < Places::slots; ++slot) {
    if (places.has(slot)) {
      apply<Places::size>(formula, loaded.elements(places, slot)...);
    }
  }
}

template <int PackSize, int Slots, int Threads, class F, class... Lists>
__device__ inline void apply_to_chunk(F& formula, int size, Cursor<Lists>... cursors) {
  int done = 0;
  if ((cursors.template is_aligned<PackSize>() && ...)) {
    done = size / PackSize * PackSize;
    using Packs = Stride<PackSize, Slots, Threads>;
    const Packs packs{0, done};
    apply_to_slots(formula, packs, Loaded<Lists, Packs>(cursors, packs)...);
  }

  using Singles = Stride<1, 4, Threads>;
#pragma unroll 1
  for (; done < size; done += Singles::slots * Threads) {
    const Singles singles{done, size};
    apply_to_slots(formula, singles, Loaded<Lists, Singles>(cursors, singles)...);
  }
}

/// A list, with its place among the parameters' lists.
template <int Index, class L>
struct At {
  static __device__ Cursor<L> cursor(const ListParams& params, const Chunk& chunk) {
    return {L::reads || L::writes ? chunk.in<typename L::Type>(params.lists[Index]) : nullptr};
  }
};

/// `Parts` blocks share a chunk. `Uses` has an `At` for each of the formula's arguments. Without the bound
/// of one block, NVRTC 12.1 spills registers to fit more.
template <class F, int PackSize, int Threads, int Parts, class... Uses>
__global__ void __launch_bounds__(Threads, 1) each_element(const ListParams params) {
  ptx::await_previous_kernel();
  const Chunk chunk = Chunk::of_block<Parts>(params.table);
  if (is_held_back(params)) {
    return;
  }

  F formula(params, chunk.tensor);
  if (chunk.size > 0 && !formula.is_idle) {
    apply_to_chunk<PackSize, chunk_elements / (Parts * Threads * PackSize), Threads>(
        formula, chunk.size, Uses::cursor(params, chunk)...);
  }

  if (formula.poison != 0 && params.overflow != nullptr) {
    *params.overflow = 1;
  }
  if constexpr (F::measure() != Measure::nothing) {
    const Floats<2> total = block_reduce<Threads, ReductionOf<F::measure()>>(formula.measures);
    if (threadIdx.x < 2) {
      params.partials[i64{blockIdx.x} * 2 + threadIdx.x] =
          threadIdx.x == 0 ? total.values[0] : total.values[1];
    }
  }
}

}  // namespace kiln
