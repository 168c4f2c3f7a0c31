// For each row i, with j = index[i]:
//
//     forward          y[i]   = a[j] b[i]
//     backward         db[i]  = dy[i] a[j]                    da[j] += dy[i] b[i]
//     second backward  db[i]  = dy[i] dda[j]                  da[j] += dy[i] ddb[i]
//                      ddy[i] = dda[j] b[i] + a[j] ddb[i]
//
// A thread keeps to a pack of columns, so a picked row is read in whole lines. da is summed by atomics in
// f32.
#include "common/status.cuh"
#include "common/tile.cuh"
#include "index/params.hpp"

namespace kiln {

/// Like a `Pack`, but loaded one by one from two rows.
template <class T, int N>
struct Straddling {
  T values[N];
  unsigned zeros;  ///< a bit for each value that is not to be used

  __device__ Floats<N> to_floats() const {
    return Floats<N>().map([&](float, int i) { return (zeros >> i & 1) != 0 ? 0 : to_float(values[i]); });
  }
};

struct Pick {
  i64 source;  ///< 0 for a bad index
  bool is_valid;
};

/// A thread's columns of each matrix.
template <class T, int N>
class IndexedColumns {
 public:
  __device__ IndexedColumns(const IndexParams& params, const Tile<>& tile)
      : params_(params), column_(tile.place * N) {}

  /// A source for `Tile::walk`.
  __device__ auto rows_of(const Strided<const void>& matrix) const {
    return [this, &matrix](i64 row) { return load_or_zeros<N, T>(matrix.data, matrix.at(0, row, column_)); };
  }

  /// The same by way of the index.
  __device__ auto picked_from(const Strided<const void>& matrix) const {
    return [this, &matrix](i64 row) {
      const Pick pick = pick_for(row);
      return load_or_zeros<N, T>(pick.is_valid ? matrix.data : nullptr, matrix.at(0, pick.source, column_));
    };
  }

  __device__ Pick pick_for(i64 row) const {
    const i64 source = params_.index[row];
    const bool is_valid = is_source(source);
    has_failed_ = has_failed_ || !is_valid;
    return {is_valid ? source : 0, is_valid};
  }

  __device__ void store(const Strided<void>& matrix, i64 row, const Floats<N>& values) const {
    if (matrix.data != nullptr) {
      store_rounded<T>(matrix.data, matrix.at(0, row, column_), values);
    }
  }

  __device__ void add_to_da(i64 row, const Floats<N>& terms) const {
    const i64 source = params_.index[row];
    if (params_.sums == nullptr || !is_source(source)) {
      return;
    }

    float* const sums = params_.sums + source * params_.cols + column_;
    if constexpr (N == 1) {
      atomicAdd(sums, terms.values[0]);
    } else {
#pragma unroll
      for (int i = 0; i < N; i += 4) {
        ptx::add_four(sums + i, terms.values + i);
      }
    }
  }

  /// It is left to the end, because no load can move ahead of an atomic.
  __device__ void report() const {
    if (has_failed_) {
      raise_status(params_.status, status_bit::bad_index);
    }
  }

 private:
  __device__ bool is_source(i64 source) const {
    return static_cast<u64>(source) < static_cast<u64>(params_.sources);
  }

  const IndexParams& params_;
  i64 column_;
  mutable bool has_failed_ = false;
};

template <class T, int N>
__global__ void __launch_bounds__(most_tile_threads) index_multiply(const IndexParams params) {
  ptx::await_previous_kernel();
  const Tile<> tile(params.tiling);
  const IndexedColumns<T, N> columns(params, tile);
  tile.walk([&](i64 row, const Floats<N>& b, const Floats<N>& a) { columns.store(params.y, row, a * b); },
            columns.rows_of(params.b), columns.picked_from(params.a));
  columns.report();
}

/// For dense b and y whose rows are no whole number of packs, but at least one. N of them together are, and
/// make one row of a tile. So a pack may reach from one of them into the next.
template <class T, int N>
__global__ void __launch_bounds__(most_tile_threads) index_multiply_folded(const IndexParams params) {
  ptx::await_previous_kernel();
  const Tile<> tile(params.tiling);
  const IndexedColumns<T, N> columns(params, tile);
  const auto cols = static_cast<int>(params.cols);
  const int fold = static_cast<int>(tile.place) * N / cols;
  const int column = static_cast<int>(tile.place) * N % cols;
  const int in_first = min(cols - column, N);
  const unsigned of_first = (1U << in_first) - 1;

  const auto picked = [&](i64 row) {
    const Pick first = columns.pick_for(row * N + fold);
    const Pick second = columns.pick_for(row * N + fold + (in_first < N ? 1 : 0));
    const auto first_start = static_cast<int>(params.a.at(0, first.source, column));
    const auto second_start = static_cast<int>(params.a.at(0, second.source, -in_first));
    Straddling<T, N> a{{}, (first.is_valid ? 0 : of_first) | (second.is_valid ? 0 : ~of_first)};
#pragma unroll
    for (int i = 0; i < N; ++i) {
      a.values[i] = static_cast<const T*>(params.a.data)[(i < in_first ? first_start : second_start) + i];
    }
    return a;
  };
  tile.walk([&](i64 row, const Floats<N>& b, const Floats<N>& a) { columns.store(params.y, row, a * b); },
            columns.rows_of(params.b), picked);
  columns.report();
}

template <class T, int N>
__global__ void __launch_bounds__(most_tile_threads) index_multiply_backward(const IndexParams params) {
  ptx::await_previous_kernel();
  const Tile<> tile(params.tiling);
  const IndexedColumns<T, N> columns(params, tile);
  tile.walk(
      [&](i64 row, const Floats<N>& dy, const Floats<N>& b, const Floats<N>& a) {
        columns.add_to_da(row, dy * b);
        columns.store(params.db, row, dy * a);
      },
      columns.rows_of(params.dy), columns.rows_of(params.b), columns.picked_from(params.a));
  columns.report();
}

template <class T, int N>
__global__ void __launch_bounds__(most_tile_threads)
    index_multiply_double_backward(const IndexParams params) {
  ptx::await_previous_kernel();
  const Tile<> tile(params.tiling);
  const IndexedColumns<T, N> columns(params, tile);
  tile.walk(
      [&](i64 row, const Floats<N>& dy, const Floats<N>& b, const Floats<N>& ddb, const Floats<N>& a,
          const Floats<N>& dda) {
        columns.add_to_da(row, dy * ddb);
        columns.store(params.db, row, dy * dda);
        columns.store(params.y, row, dda * b + a * ddb);
      },
      columns.rows_of(params.dy), columns.rows_of(params.b), columns.rows_of(params.ddb),
      columns.picked_from(params.a), columns.picked_from(params.dda));
  columns.report();
}

/// Its tiles are those of da.
template <class T, int N>
__global__ void __launch_bounds__(most_tile_threads) round_index_sums(const IndexParams params) {
  ptx::await_previous_kernel();
  const Tile<> tile(params.tiling);
  const IndexedColumns<T, N> columns(params, tile);
  tile.walk([&](i64 row, const Floats<N>& sums) { columns.store(params.da, row, sums); },
            [&](i64 row) { return Pack<f32, N>::load(params.sums + row * params.cols + tile.place * N); });
}

}  // namespace kiln
