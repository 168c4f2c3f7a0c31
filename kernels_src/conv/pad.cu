// These kernels copy between an image of any layout and one whose pixels are whole chunks of 8 channels. A
// thread has one chunk.
#include "conv/images.cuh"

namespace kiln {

template <class T>
struct __align__(chunk_cols * sizeof(T)) ChannelChunk {
  T channels[chunk_cols];
};

/// Copies the given image into the padded one and fills that up with zeros, or else `Crops` it back.
template <class T, bool Crops>
__global__ void __launch_bounds__(image_threads) pad_image(const __grid_constant__ PadParams params) {
  ptx::await_previous_kernel();
  const Image& padded = params.padded;
  const i64 index = i64{blockIdx.x} * image_threads + threadIdx.x;
  if (index >= padded.samples * padded.sample_stride / chunk_cols) {
    return;
  }

  Place at = place_of_piece(padded, index, padded.channels / chunk_cols, chunk_cols);
  at.col -= params.left;
  auto& stored = static_cast<ChannelChunk<T>*>(padded.data)[index];
  ChannelChunk<T> chunk = Crops ? stored : ChannelChunk<T>();
#pragma unroll
  for (int i = 0; i < chunk_cols; ++i, ++at.channel) {
    if (contains(params.given, at)) {
      T& element = pixel_at<T>(params.given, at)[at.channel * params.given.channel_stride];
      if constexpr (Crops) {
        element = chunk.channels[i];
      } else {
        chunk.channels[i] = element;
      }
    }
  }
  if constexpr (!Crops) {
    stored = chunk;
  }
}

}  // namespace kiln
