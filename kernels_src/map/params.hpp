// The host passes these parameters to the kernels of `map`, and both compile this file.
#pragma once

namespace kiln {

enum : int {
  max_map_tensors = 32,
  max_map_scalars = 32,
  max_map_axes = 8,
  map_threads = 256,

  // In a transpose, the lanes of a warp have a tile of so many squares.
  map_tile_cols = 8,
  map_tile_rows = 4,
};

/// Says what a formula does with a tensor.
enum class MapRole : unsigned char { input, output, sum, maximum };

/// Returns the elements in a thread's run. Many inputs would not fit in the registers with long runs.
constexpr int map_run_length(int widest_bytes, int inputs) {
  return widest_bytes <= 2 && inputs <= 4 ? 8 : 4;
}

/// Returns how many runs a thread loads before it uses any. `run_bytes` has one run of each input. With no
/// stores to share the bus, it takes twice the loads in flight to fill it.
constexpr int map_slots(int run_bytes, bool has_outputs) {
  if (run_bytes <= 48 && !has_outputs) {
    return 4;
  }
  return run_bytes <= 96 ? 2 : 1;
}

// NOLINTBEGIN(modernize-avoid-c-arrays): NVRTC has no standard library
struct MapAxis {
  unsigned long long size;  ///< counts threads for axis 0, and tiles and bands for the axes of a transpose
  unsigned long long reciprocal;  ///< (2^64 - 1) / size, since a GPU has no instruction for division
  long long strides[max_map_tensors];
};

struct MapParams {
  void* data[max_map_tensors];  ///< the inputs, then the outputs, the sums and the maxima
  float scalars[max_map_scalars];

  /// Threads run along axis 0. The axes up to `inner_rank` share one flat index with it, and the others have
  /// a second. In a reduction, one of these two indices is kept and the other is reduced.
  MapAxis axes[max_map_axes];
  int inner_rank;
  int rank;
  unsigned long long inner_count;
  unsigned long long outer_count;

  long long cols;       ///< the elements along axis 0
  long long slot_cols;  ///< the columns from one of a thread's runs in a row to its next
  long long rows;       ///< the elements along axis 1 of a transpose
  int band_shift;       ///< a transpose takes its tiles in bands, whose height is 2 to this power
  bool shifts;  ///< whether the runs of a row start early, so that those of the leading tensor are aligned

  unsigned inner_threads;  ///< how many threads of a reducing block share out the first index
  float* partials;         ///< has the totals of each split, if a reduction has several
};
// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace kiln
