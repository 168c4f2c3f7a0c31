/// @file
/// Tensor maps, through which a kernel has the tensor memory accelerator (TMA) of sm_90 and later move tiles.
#pragma once

#include <array>
#include <cstddef>

#include <kiln/export.hpp>
#include <kiln/stream.hpp>
#include <kiln/tensor.hpp>

namespace kiln {

class Runtime;

/// Says which tiles a tensor map moves. Axes are in the order of the tensor's, with the dense one last.
struct TensorMapOptions {
  Dims box;  ///< the size of a tile on each axis, from 1 to 256

  /// A tile takes every so many elements on each axis, from 1 to 8. By default it takes all.
  Dims steps = {};

  /// Shared memory is swizzled in spans of so many bytes: 32, 64 or 128, or 0 for not at all.
  int swizzle_bytes = 0;

  /// The L2 cache fetches so many bytes at once: 64, 128 or 256, or 0 for no more than is needed.
  int l2_promotion_bytes = 0;

  /// Elements outside the tensor read as NaN, and not as 0. Only a tensor of floats takes this.
  bool fills_with_nan = false;
};

/// The argument for a parameter `const __grid_constant__ CUtensorMap`. It holds the tensor's address, but
/// does not keep its memory alive.
struct alignas(128) TensorMap {
  std::array<std::byte, 128> bytes;  ///< as the driver has encoded them
};

/// Describes a tensor of one to five axes for the GPU of `stream`. A kernel gives a tile's coordinates in the
/// opposite order, with the dense axis first. Throws `invalid_argument`, with the axis and the rule, for what
/// the hardware cannot do.
KILN_API TensorMap make_tensor_map(Runtime& runtime, const ConstTensor& tensor,
                                   const TensorMapOptions& options, StreamRef stream = {});

/// Describes tiles of a tensor's last two axes whose number of rows each load chooses, as sequences of any
/// length need. `options.box` has those two axes. The other rows of a tile arrive as zeros, whatever the
/// tensor holds there.
///
/// The map has four coordinates: the column, the number of rows that are missing at the tile's end, and bits
/// 4 to 33 and 34 to 63 of an offset in bytes. That offset is the tile's, less the stride of each missing
/// row.
KILN_API TensorMap make_ragged_tensor_map(Runtime& runtime, const ConstTensor& tensor,
                                          const TensorMapOptions& options, StreamRef stream = {});

}  // namespace kiln
