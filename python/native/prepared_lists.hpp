// What a `kiln.ops.TensorList` keeps between calls.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "arrays.hpp"
#include "keywords.hpp"

namespace kiln::python {

/// Keeps a list of tensors on the device for as long as it stays the same.
///
/// Preparing a list waits for the stream, so it is done only when two calls in a row have had the same
/// tensors, and takes twice as many repeats each time after that. A graph gets its own copy instead, because
/// nothing tells how long it lives.
class PreparedList {
 public:
  /// Has the address, the type and the layout of each tensor.
  using Fingerprint = std::vector<std::int64_t>;

  /// Returns the prepared form of `list` if a quick look shows that it is still right, and otherwise null.
  std::shared_ptr<kiln_tensor_list> find_unchanged(kiln_runtime* runtime, PyObject* list,
                                                   ArrayReader& arrays);

  /// Returns the prepared form of `tensors`, or null if the call has to upload them.
  std::shared_ptr<kiln_tensor_list> find(kiln_runtime* runtime, std::span<const kiln_tensor> tensors,
                                         ArrayReader& arrays);

 private:
  std::shared_ptr<kiln_tensor_list> prepared_;
  Fingerprint prepared_for_;
  Fingerprint previous_;
  std::uint64_t repeats_ = 0;
  std::uint64_t repeats_needed_ = 1;
};

Object make_prepared_list(Keywords& given);

}  // namespace kiln::python
