// These kernels multiply rows by gathered rows. For each row i, with j = index[i], they compute:
//
//     forward          y[i]   = a[j] b[i]
//     backward         db[i]  = dy[i] a[j]                    da[j] += dy[i] b[i]
//     second backward  db[i]  = dy[i] dda[j]                  da[j] += dy[i] ddb[i]
//                      ddy[i] = dda[j] b[i] + a[j] ddb[i]
//
// Threads take the packs of all rows in turn (index/walk.cuh), so accesses coalesce at any width. da is
// summed by atomics in f32. The host settles what a bad index reads and where it is reported, so that the
// choice costs the kernels nothing.
#include "common/status.cuh"
#include "common/sum_of_products.cuh"
#include "index/atomics.cuh"
#include "index/walk.cuh"

namespace kiln {

/// Holds the row of a that an index names.
struct SourceRow {
  i64 source;  ///< 0 for a bad index
  bool is_valid;
};

/// Acts like a `Pack` whose elements were loaded one by one from two rows.
template <class T, int N>
struct TwoRowPack {
  T values[N];
  unsigned bad;    ///< a bit for each value whose row has a bad index
  float stand_in;  ///< what those values read as

  __device__ Floats<N> to_floats() const {
    return Floats<N>().map(
        [&](float, int i) { return (bad >> i & 1) != 0 ? stand_in : to_float(values[i]); });
  }
};

/// Holds one element of a gathered row, which is still 0 if the index is bad. The `stand_in` replaces it only
/// when it is used, so that the loads do not wait for that choice.
template <class T>
struct GatheredElement {
  Pack<T, 1> loaded;
  float stand_in;
};

template <class T>
__device__ inline Floats<1> floats_of(const GatheredElement<T>& element, SourceRow source_row) {
  return source_row.is_valid ? element.loaded.to_floats() : Floats<1>::all(element.stand_in);
}

template <class Loaded>
__device__ inline auto floats_of(const Loaded& loaded, SourceRow /*source_row*/) {
  return loaded.to_floats();
}

/// Returns a pack each of whose words is `word`.
template <class T, int N>
__device__ inline Pack<T, N> filled_with(unsigned word) {
  Pack<T, N> pack;
  if constexpr (N > 1) {
#pragma unroll
    for (unsigned& it : pack.words) {
      it = word;
    }
  } else if constexpr (sizeof(T) == sizeof word) {
    pack.element = __uint_as_float(word);
  } else {
    pack.element.bits = static_cast<unsigned short>(word);
  }
  return pack;
}

/// Walks the rows and gathers their sources. With a `Count` of 32 bits, b and the tensors of its shape are
/// each one dense run, and a is small. That form is for rows that are not a whole number of packs, where
/// 64-bit addresses would take longer to work out than to load.
template <class T, int N, class Count>
class IndexedRows {
 public:
  using Position = FlatPosition<Count>;

  __device__ explicit IndexedRows(const IndexParams& params) : params_(params) {}

  /// Calls `body(position, source_row, floats...)` for each of this thread's packs, with what each of
  /// `sources` loads for it. `own` and `gathered` make such sources.
  template <class Body, class... Sources>
  __device__ void walk(Body body, Sources... sources) const {
    FlatWalk<N, Count>(params_.walked)(
        [&](Position position, SourceRow source_row, const auto&... loaded) {
          body(position, source_row, floats_of(loaded, source_row)...);
          if (!source_row.is_valid) {
            raise_status(params_.status, params_.status_bits);
          }
        },
        [&](Position position) { return source_row_of(position.row); }, sources...);
  }

  /// Returns a source that loads this thread's own rows of `matrix`.
  __device__ auto own(const Strided<const void>& matrix) const {
    return [&matrix](Position position) {
      return load_or_zeros<N, T>(matrix.data, own_offset(matrix, position));
    };
  }

  /// Returns a source that loads the indexed rows of `matrix`. A bad index reads words of `stand_in`, which
  /// must be 0 for a matrix that is left out.
  __device__ auto gathered(const Strided<const void>& matrix, unsigned stand_in) const {
    return [this, &matrix, stand_in](Position position) {
      if constexpr (is_dense_run && N > 1) {
        return gather_from_two_rows(matrix, position, __uint_as_float(stand_in));
      } else {
        const SourceRow source_row = source_row_of(position.row);
        const auto* const data = static_cast<const T*>(source_row.is_valid ? matrix.data : nullptr);
        const i64 offset = gathered_offset(matrix.stride, source_row, position.column);
        if constexpr (is_dense_run) {
          return GatheredElement<T>{load_or_zeros<N, T>(data, offset), __uint_as_float(stand_in)};
        } else {
          return data != nullptr ? Pack<T, N>::load(data + offset) : filled_with<T, N>(stand_in);
        }
      }
    };
  }

  __device__ void store(const Strided<void>& matrix, Position position, const Floats<N>& values) const {
    if (matrix.data != nullptr) {
      store_rounded<T>(matrix.data, own_offset(matrix, position), values);
    }
  }

  __device__ void add_to_da(Position position, SourceRow source_row, const Floats<N>& terms) const {
    if (params_.sums != nullptr && source_row.is_valid) {
      add_atomically(params_.sums + gathered_offset(params_.walked.cols, source_row, position.column), terms);
    }
  }

 private:
  enum : bool { is_dense_run = sizeof(Count) < sizeof(u64) };

  template <class Void>
  static __device__ i64 own_offset(const Strided<Void>& matrix, Position position) {
    return is_dense_run ? position.element : matrix.at(0, position.row, position.column);
  }

  static __device__ auto gathered_offset(i64 stride, SourceRow source_row, i64 column) {
    if constexpr (is_dense_run) {
      return static_cast<int>(source_row.source * stride + column);
    } else {
      return source_row.source * stride + column;
    }
  }

  /// Gathers a pack of a dense run, which may reach from its row into the next, but no further.
  __device__ TwoRowPack<T, N> gather_from_two_rows(const Strided<const void>& matrix, Position position,
                                                   float stand_in) const {
    const int in_first = min(static_cast<int>(params_.walked.cols - position.column), N);
    const unsigned of_first = (1U << in_first) - 1;
    const SourceRow first = source_row_of(position.row);
    const SourceRow second = source_row_of(position.row + (in_first < N ? 1 : 0));
    const int first_start = gathered_offset(matrix.stride, first, position.column);
    const int second_start = gathered_offset(matrix.stride, second, -in_first);

    TwoRowPack<T, N> pack{{}, (first.is_valid ? 0 : of_first) | (second.is_valid ? 0 : ~of_first), stand_in};
#pragma unroll
    for (int i = 0; i < N; ++i) {
      pack.values[i] = static_cast<const T*>(matrix.data)[(i < in_first ? first_start : second_start) + i];
    }
    return pack;
  }

  __device__ SourceRow source_row_of(i64 row) const {
    const i64 source = params_.index[row];
    const bool is_valid = static_cast<u64>(source) < static_cast<u64>(params_.sources);
    return {is_valid ? source : 0, is_valid};
  }

  const IndexParams& params_;
};

template <class T, int N, class Count>
__global__ void __launch_bounds__(flat_threads) index_multiply(const IndexParams params) {
  ptx::await_previous_kernel();
  const IndexedRows<T, N, Count> rows(params);
  rows.walk([&](auto position, SourceRow, const Floats<N>& b,
                const Floats<N>& a) { rows.store(params.y, position, a * b); },
            rows.own(params.b), rows.gathered(params.a, params.stand_in));
}

template <class T, int N, class Count>
__global__ void __launch_bounds__(flat_threads) index_multiply_backward(const IndexParams params) {
  ptx::await_previous_kernel();
  const IndexedRows<T, N, Count> rows(params);
  rows.walk(
      [&](auto position, SourceRow source_row, const Floats<N>& dy, const Floats<N>& b, const Floats<N>& a) {
        rows.store(params.db, position, dy * a);
        rows.add_to_da(position, source_row, dy * b);
      },
      rows.own(params.dy), rows.own(params.b), rows.gathered(params.a, params.stand_in));
}

template <class T, int N, class Count>
__global__ void __launch_bounds__(flat_threads) index_multiply_double_backward(const IndexParams params) {
  ptx::await_previous_kernel();
  const IndexedRows<T, N, Count> rows(params);
  rows.walk(
      [&](auto position, SourceRow source_row, const Floats<N>& dy, const Floats<N>& b, const Floats<N>& ddb,
          const Floats<N>& a, const Floats<N>& dda) {
        rows.store(params.db, position, dy * dda);
        rows.store(params.y, position, dda.map([&](float value, int i) {
          return sum_of_products(value, b.values[i], a.values[i], ddb.values[i]);
        }));
        rows.add_to_da(position, source_row, dy * ddb);
      },
      rows.own(params.dy), rows.own(params.b), rows.own(params.ddb), rows.gathered(params.a, params.stand_in),
      rows.gathered(params.dda, params.dda.data != nullptr ? params.stand_in : 0));
}

/// Rounds the f32 sums to da's type.
template <class T, int N>
__global__ void __launch_bounds__(flat_threads) round_index_sums(const IndexParams params) {
  ptx::await_previous_kernel();
  FlatWalk<N, u64>(params.walked)(
      [&](auto position, const Pack<f32, N>& sums) {
        store_rounded<T>(params.da.data, params.da.at(0, position.row, position.column), sums.to_floats());
      },
      [&](auto position) { return Pack<f32, N>::load(params.sums + position.element); });
}

}  // namespace kiln
