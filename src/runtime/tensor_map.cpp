// The rules are those that NVIDIA's reference gives for cuTensorMapEncodeTiled, which itself answers each
// breach with the same bare error.
#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include <kiln/tensor_map.hpp>

#include "core/fail.hpp"
#include "core/tensor.hpp"
#include "runtime/access.hpp"

namespace kiln {
namespace {

constexpr int most_axes = 5;
constexpr std::int64_t longest_axis = std::int64_t{1} << 32U;
constexpr std::int64_t stride_bytes_bound = std::int64_t{1} << 40U;
constexpr std::int64_t longest_box = 256;
constexpr std::int64_t longest_step = 8;

/// The address, each stride and a tile's rows are whole numbers of this many bytes.
constexpr std::int64_t unit_bytes = 16;

template <class... Values>
void require_of_map(bool holds, fmt::format_string<const Values&...> format, const Values&... values) {
  if (!holds) {
    fail(ErrorCode::invalid_argument, "cannot make a tensor map: {}",
         format_erased(format, fmt::make_format_args(values...)));
  }
}

/// The hardware only moves elements, so one type of a size serves for the integers of that size.
CUtensorMapDataType map_type_of(DType dtype) {
  switch (dtype) {
    case DType::f32:
      return CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
    case DType::f16:
      return CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
    case DType::bf16:
      return CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
    case DType::i32:
      return CU_TENSOR_MAP_DATA_TYPE_INT32;
    case DType::i64:
      return CU_TENSOR_MAP_DATA_TYPE_INT64;
    default:
      return size_of(dtype) == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_UINT16;
  }
}

/// Returns the driver's number for a size that is 0, `least`, or two or four times that.
int choice_of(std::string_view name, int bytes, int least) {
  const std::array choices = {0, least, 2 * least, 4 * least};
  const auto choice = std::ranges::find(choices, bytes);
  require_of_map(choice != choices.end(), "{} is {}, but must be 0, {}, {} or {}", name, bytes, least,
                 2 * least, 4 * least);
  return static_cast<int>(choice - choices.begin());
}

/// These are the driver's arrays, which start with the dense axis.
struct MapAxes {
  std::array<cuuint64_t, most_axes> sizes{};
  std::array<cuuint64_t, most_axes> stride_bytes{};
  std::array<cuuint32_t, most_axes> box{};
  std::array<cuuint32_t, most_axes> steps{};
  std::int64_t tile_bytes = 0;
  int rank = 0;
  bool is_ragged = false;
};

MapAxes check_axes(const ConstTensor& tensor, const TensorMapOptions& options) {
  const int rank = tensor.rank();
  require_of_map(rank >= 1 && rank <= most_axes, "the tensor has {} axes, but must have 1 to {}", rank,
                 most_axes);
  require_of_map(options.box.rank() == rank, "the box is {}, but the tensor has {} axes",
                 to_string(options.box), rank);
  require_of_map(options.steps.rank() == rank || options.steps.rank() == 0,
                 "the steps are {}, but the tensor has {} axes", to_string(options.steps), rank);

  const auto element_bytes = static_cast<std::int64_t>(size_of(tensor.dtype()));
  MapAxes axes{.tile_bytes = element_bytes, .rank = rank};
  for (int axis = rank - 1; axis >= 0; --axis) {
    const std::int64_t size = tensor.shape()[axis];
    const std::int64_t box = options.box[axis];
    const std::int64_t step = options.steps.rank() > 0 ? options.steps[axis] : 1;
    require_of_map(size >= 1 && size <= longest_axis, "axis {} has {} elements, but must have 1 to 2^32",
                   axis, size);
    require_of_map(box >= 1 && box <= longest_box,
                   "the box has {} elements on axis {}, but must have 1 to {}", box, axis, longest_box);
    require_of_map(step >= 1 && step <= longest_step, "the step on axis {} is {}, but must be 1 to {}", axis,
                   step, longest_step);

    // The stride of an axis with one element is never used, and so may be anything.
    const bool is_last = axis == rank - 1;
    const std::int64_t stride = tensor.strides()[axis];
    if (is_last) {
      require_of_map(size == 1 || stride == 1, "the last axis has the stride {}, but must be dense", stride);
      require_of_map(step == 1, "the step on the last axis is {}, but the hardware takes every element there",
                     step);
    } else if (size > 1) {
      require_of_map(
          stride >= 0 && stride < stride_bytes_bound / element_bytes &&
              stride * element_bytes % unit_bytes == 0,
          "axis {} has a stride of {} elements of {}, but must have a multiple of {} bytes from 0 to 2^40",
          axis, stride, name_of(tensor.dtype()), unit_bytes);
    }

    const auto index = static_cast<std::size_t>(rank - 1 - axis);
    axes.sizes.at(index) = static_cast<cuuint64_t>(size);
    axes.stride_bytes.at(index) = static_cast<cuuint64_t>(size > 1 ? stride * element_bytes : unit_bytes);
    axes.box.at(index) = static_cast<cuuint32_t>(box);
    axes.steps.at(index) = static_cast<cuuint32_t>(step);
    axes.tile_bytes *= (box + step - 1) / step;
  }

  const std::int64_t row_bytes = options.box[rank - 1] * element_bytes;
  require_of_map(row_bytes % unit_bytes == 0, "a row of the box has {} bytes, but must have a multiple of {}",
                 row_bytes, unit_bytes);
  require_of_map(options.swizzle_bytes == 0 || row_bytes <= options.swizzle_bytes,
                 "a row of the box has {} bytes, which is more than the {} of the swizzle", row_bytes,
                 options.swizzle_bytes);
  return axes;
}

/// The driver sets one bit of a map whose tensor it takes to have 128 KiB or more. Up to CUDA 13.1 it
/// misjudges tensors whose axes overlap, for which NVIDIA's CUTLASS clears the bit too. No driver can judge a
/// ragged map.
void unmark_if_small(TensorMap& map, const ConstTensor& tensor) {
  std::int64_t extent = 1;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    extent += (tensor.shape()[axis] - 1) * std::max<std::int64_t>(tensor.strides()[axis], 0);
  }
  if (extent * size_of(tensor.dtype()) < std::size_t{128} * 1024) {
    map.bytes[10] &= ~std::byte{0x20};
  }
}

TensorMap encode_map(Runtime& runtime, const ConstTensor& tensor, const MapAxes& axes,
                     const TensorMapOptions& options, StreamRef stream) {
  const auto swizzle = static_cast<CUtensorMapSwizzle>(choice_of("swizzle_bytes", options.swizzle_bytes, 32));
  const auto promotion =
      static_cast<CUtensorMapL2promotion>(choice_of("l2_promotion_bytes", options.l2_promotion_bytes, 64));
  require_of_map(tensor.data() != nullptr, "the tensor has no memory");
  const auto misalignment =
      static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(tensor.data()) % unit_bytes);
  require_of_map(misalignment == 0, "the tensor starts {} bytes past a multiple of {}", misalignment,
                 unit_bytes);
  const bool is_float =
      tensor.dtype() == DType::f32 || tensor.dtype() == DType::f16 || tensor.dtype() == DType::bf16;
  require_of_map(is_float || !options.fills_with_nan,
                 "only a tensor of f32, f16 or bf16 can be filled with NaN");

  const detail::ContextScope scope(detail::Access::state(runtime)->gpus(), stream);
  const detail::Device& device = scope.device();
  if (!device.has_clusters() || scope.driver().encode_tensor_map == nullptr) {
    fail(ErrorCode::unsupported_architecture,
         "tensor maps need a GPU of capability 9.0 or later, but GPU {} has {}", device.ordinal,
         device.capability.text());
  }
  require_of_map(axes.tile_bytes <= device.max_shared_bytes,
                 "a tile has {} bytes, but a block has only {} of shared memory", axes.tile_bytes,
                 device.max_shared_bytes);

  CUtensorMap map{};
  scope.driver().check(
      scope.driver().encode_tensor_map(
          &map, map_type_of(tensor.dtype()), static_cast<cuuint32_t>(axes.rank),
          const_cast<void*>(tensor.data()), axes.sizes.data(), &axes.stride_bytes[1], axes.box.data(),
          axes.steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, promotion,
          options.fills_with_nan ? CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA
                                 : CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
      "make a tensor map");
  auto result = std::bit_cast<TensorMap>(map);
  if (axes.is_ragged || scope.driver().version() <= cuda::Version{13, 1}) {
    unmark_if_small(result, tensor);
  }
  return result;
}

}  // namespace

TensorMap make_tensor_map(Runtime& runtime, const ConstTensor& tensor, const TensorMapOptions& options,
                          StreamRef stream) {
  return encode_map(runtime, tensor, check_axes(tensor, options), options, stream);
}

TensorMap make_ragged_tensor_map(Runtime& runtime, const ConstTensor& tensor, const TensorMapOptions& options,
                                 StreamRef stream) {
  const int rank = tensor.rank();
  require_of_map(rank >= 2 && options.box.rank() == 2,
                 "the tensor has {} axes and the box {}, but a ragged map needs rows and columns", rank,
                 options.box.rank());

  // The axis of the rows is as long as a tile. A load that starts some way down it loses as many at the end.
  const ConstTensor tile(tensor.data(), tensor.dtype(), {options.box[0], tensor.shape()[rank - 1]},
                         {tensor.strides()[rank - 2], tensor.strides()[rank - 1]});
  MapAxes axes = check_axes(tile, options);
  axes.is_ragged = true;

  // Two more axes reach all 2^64 addresses, which wrap around, so the offset may be negative.
  constexpr unsigned axis_bits = 30;
  for (const cuuint64_t stride : {cuuint64_t{unit_bytes}, cuuint64_t{unit_bytes} << axis_bits}) {
    const auto axis = static_cast<std::size_t>(axes.rank++);
    axes.sizes.at(axis) = cuuint64_t{1} << axis_bits;
    axes.stride_bytes.at(axis) = stride;
    axes.box.at(axis) = 1;
    axes.steps.at(axis) = 1;
  }
  return encode_map(runtime, tensor, axes, options, stream);
}

}  // namespace kiln
