#include "tensor_map.hpp"

#include <algorithm>
#include <string>
#include <vector>

#include "arrays.hpp"
#include "calls.hpp"
#include "runtime.hpp"

namespace kiln::python {
namespace {

/// Reads the bytes of an array of 64-bit integers.
std::vector<std::int64_t> integers_in(PyObject* packed) {
  const std::string_view bytes = text_of(packed);
  std::vector<std::int64_t> values(bytes.size() / sizeof(std::int64_t));
  std::copy_n(bytes.begin(), values.size() * sizeof(std::int64_t), reinterpret_cast<char*>(values.data()));
  return values;
}

}  // namespace

Object encode_tensor_map(Keywords& given) {
  kiln_runtime* const runtime = given.handle<Runtime>("runtime").get();
  const std::vector<std::int64_t> box = integers_in(given.object("box"));
  const std::vector<std::int64_t> steps = integers_in(given.object("steps"));
  if (steps.size() != box.size()) {
    refuse_value("box has " + std::to_string(box.size()) + " sizes, but steps has " +
                 std::to_string(steps.size()));
  }
  const kiln_tensor_map_options options{sizeof options,
                                        box.data(),
                                        steps.data(),
                                        box.size(),
                                        given.small_integer("swizzle_bytes"),
                                        given.small_integer("l2_promotion_bytes"),
                                        given.integer("fills_with_nan")};

  ArrayReader arrays(given.object("stream"));
  const kiln_tensor tensor = arrays.read(given.object("array"), Access::read);
  const kiln_stream_ref stream = arrays.stream();
  kiln_tensor_map map;
  call_kiln([&] { return kiln_tensor_map_encode(runtime, &tensor, &options, stream, &map); });
  return Object(PyBytes_FromStringAndSize(reinterpret_cast<const char*>(&map), sizeof map));
}

}  // namespace kiln::python
