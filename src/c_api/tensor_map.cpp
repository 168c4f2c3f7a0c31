#include <cstring>

#include <kiln/tensor_map.hpp>

#include "c_api/boundary.hpp"
#include "c_api/values.hpp"

namespace kiln::c_api {
namespace {

/// A tensor map only moves elements, so a type that kiln has no name for counts as an integer of its size.
kiln_tensor with_known_type(kiln_tensor tensor) {
  const kiln_dtype given = tensor.dtype;
  const bool is_float = (given.code == KILN_DTYPE_FLOAT || given.code == KILN_DTYPE_BFLOAT) &&
                        (given.bits == 16 || given.bits == 32);
  if (!is_float) {
    tensor.dtype.code = given.bits == 8 ? KILN_DTYPE_UINT : KILN_DTYPE_INT;
  }
  return tensor;
}

}  // namespace
}  // namespace kiln::c_api

kiln_error* kiln_tensor_map_encode(kiln_runtime* runtime, const kiln_tensor* tensor,
                                   const kiln_tensor_map_options* options, kiln_stream_ref stream,
                                   kiln_tensor_map* map) {
  using namespace kiln::c_api;
  return produce(map, [&] {
    kiln_tensor given;
    std::memcpy(&given, &required(tensor, "tensor"), sizeof given);
    given = with_known_type(given);

    const kiln_tensor_map_options known = read_struct(&required(options, "options"));
    const kiln::TensorMap made = kiln::make_tensor_map(
        required(runtime, "runtime"), tensors_of(&given, 1).front(),
        {kiln::Dims(array_of(known.box, known.axis_count, "box")),
         kiln::Dims(array_of(known.steps, known.steps != nullptr ? known.axis_count : 0, "steps")),
         known.swizzle_bytes, known.l2_promotion_bytes, known.fills_with_nan != 0},
        stream_of(stream));

    kiln_tensor_map result;
    std::memcpy(&result, &made, sizeof result);
    return result;
  });
}
