// This kernel computes the backward pass of index/multiply.cu with fewer atomics, for 16-bit rows, where
// those would take a third of the time.
//
// A block sorts a window of rows by their index. Each of its teams then walks a run of the sorted rows, sums
// in registers for as long as the index stays the same, and adds to da only where it changes.
#include "common/fragments.cuh"
#include "common/status.cuh"
#include "index/atomics.cuh"
#include "index/params.hpp"

namespace kiln {

/// Holds a window's rows in shared memory, sorted by the low bits of their index.
class SortedWindow {
 public:
  enum : unsigned { bad_source = ~0U };

  /// The whole block calls this.
  __device__ void sort(const long long* index, int rows, i64 source_count) {
    constexpr int thread_rows = most_window_rows / window_threads;
    unsigned sources[thread_rows];
    int ranks[thread_rows];
    const auto for_each_row = [&](auto visit) {
#pragma unroll
      for (int i = 0; i < thread_rows; ++i) {
        if (const int row = i * window_threads + static_cast<int>(threadIdx.x); row < rows) {
          visit(i, row);
        }
      }
    };

    for_each_row([&](int i, int row) {
      const bool is_valid = static_cast<u64>(index[row]) < static_cast<u64>(source_count);
      sources[i] = is_valid ? static_cast<unsigned>(index[row]) : bad_source;
    });
    for (unsigned bin = threadIdx.x; bin < bins; bin += window_threads) {
      starts_[bin] = 0;
    }
    __syncthreads();
    for_each_row([&](int i, int) { ranks[i] = atomicAdd(&starts_[sources[i] % bins], 1); });
    __syncthreads();
    turn_counts_into_starts();
    for_each_row([&](int i, int row) {
      const int place = starts_[sources[i] % bins] + ranks[i];
      sources_[place] = sources[i];
      rows_[place] = static_cast<unsigned short>(row);
    });
    __syncthreads();
  }

  __device__ unsigned source(int place) const { return sources_[place]; }
  __device__ int row(int place) const { return rows_[place]; }

 private:
  enum : int { bins = 2048, thread_bins = bins / window_threads };

  __device__ void turn_counts_into_starts() {
    const unsigned first_bin = threadIdx.x * thread_bins;
    int* const own = starts_ + first_bin;
    int count = 0;
#pragma unroll
    for (int i = 0; i < thread_bins; ++i) {
      count += own[i];
    }

    int end = count;
#pragma unroll
    for (int distance = 1; distance < warp_size; distance *= 2) {
      const int before = __shfl_sync(~0U, end, max(lane_index() - distance, 0));
      end += lane_index() >= distance ? before : 0;
    }
    if (lane_index() == warp_size - 1) {
      warp_counts_[threadIdx.x / warp_size] = end;
    }
    __syncthreads();

    for (unsigned warp = 0; warp < threadIdx.x / warp_size; ++warp) {
      end += warp_counts_[warp];
    }
#pragma unroll
    for (int i = thread_bins - 1; i >= 0; --i) {
      own[i] = end -= own[i];
    }
    __syncthreads();
  }

  int starts_[bins];
  int warp_counts_[window_threads / warp_size];
  unsigned sources_[most_window_rows];
  unsigned short rows_[most_window_rows];
};

/// Sums a thread's terms of da while their source stays the same.
template <int N>
class SourceSum {
 public:
  __device__ SourceSum(const IndexParams& params, i64 column) : params_(params), column_(column) {}

  __device__ void add(unsigned source, const Floats<N>& terms) {
    if (source != source_) {
      flush();
      source_ = source;
      sums_ = Floats<N>::all(0);
    }
    sums_ = sums_ + terms;
  }

  __device__ void flush() const {
    if (source_ != SortedWindow::bad_source) {
      add_atomically(params_.sums + source_ * params_.walked.cols + column_, sums_);
    }
  }

 private:
  const IndexParams& params_;
  i64 column_;
  unsigned source_ = SortedWindow::bad_source;
  Floats<N> sums_ = Floats<N>::all(0);
};

/// The grid's x counts the windows, and its y the strips of columns.
template <class T, int N>
__global__ void __launch_bounds__(window_threads, resident_windows)
    index_multiply_backward_sorted(const IndexParams params, const IndexWindows windows) {
  ptx::await_previous_kernel();
  const i64 first_row = i64{blockIdx.x} * windows.window_rows;
  const int rows = static_cast<int>(min(windows.rows - first_row, i64{windows.window_rows}));
  __shared__ SortedWindow window;
  window.sort(params.index + first_row, rows, params.sources);

  const int team = static_cast<int>(threadIdx.x) / windows.lanes;
  const i64 column = (i64{blockIdx.y} * windows.lanes + static_cast<int>(threadIdx.x) % windows.lanes) * N;
  const int end = column < params.walked.cols ? min((team + 1) * windows.team_rows, rows) : 0;
  const auto load = [&](const Strided<const void>& matrix, i64 row) {
    return Pack<T, N>::load(static_cast<const T*>(matrix.data) + matrix.at(0, row, column));
  };

  constexpr int batch = 7;
  SourceSum<N> sum(params, column);
  for (int first = team * windows.team_rows; first < end; first += batch) {
    Pack<T, N> dy[batch];
    Pack<T, N> b[batch];
    Pack<T, N> a[batch];
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      const int place = min(first + i, end - 1);
      dy[i] = load(params.dy, first_row + window.row(place));
      b[i] = load(params.b, first_row + window.row(place));
      a[i] = load(params.a, window.source(place) == SortedWindow::bad_source ? 0 : window.source(place));
    }

#pragma unroll
    for (int i = 0; i < batch; ++i) {
      if (first + i < end) {
        const unsigned source = window.source(first + i);
        Floats<N> picked = a[i].to_floats();
        if (source == SortedWindow::bad_source) {
          raise_status(params.status, params.status_bits);
          picked = Floats<N>::all(__uint_as_float(params.stand_in));
        }
        if (params.db.data != nullptr) {
          store_rounded<T>(params.db.data, params.db.at(0, first_row + window.row(first + i), column),
                           dy[i].to_floats() * picked);
        }
        sum.add(source, dy[i].to_floats() * b[i].to_floats());
      }
    }
  }
  sum.flush();
}

}  // namespace kiln
