// Converting Python's values to the arguments of an operation.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "arrays.hpp"
#include "runtime.hpp"

namespace kiln::python {

/// The arguments of an operation, or the members of its records.
using Arguments = std::span<const kiln_argument* const>;

/// Returns the index of the argument that Python calls `keyword`.
std::int32_t index_of(Arguments arguments, PyObject* keyword);

/// Converts the values of one call, and keeps all that they point to.
class Converter {
 public:
  Converter(Runtime& runtime, ArrayReader& arrays, std::size_t count) : runtime_(runtime), arrays_(arrays) {
    tensors_.reserve(count);
  }

  kiln_value convert(const kiln_argument& argument, std::int32_t index, PyObject* value);

 private:
  template <class T>
  T& keep(T value);

  kiln_value value_of(const kiln_argument& argument, PyObject* value);
  kiln_tensor read(const kiln_argument& argument, PyObject* array);
  kiln_tensor read_row(const kiln_argument& argument, PyObject* pair);
  kiln_value tensor_from(const kiln_argument& argument, PyObject* array,
                         kiln_value_kind kind = KILN_VALUE_TENSOR);
  kiln_value workspace_from(PyObject* array);
  kiln_value list_from(const kiln_argument& argument, PyObject* value);
  kiln_value scalar_from(const kiln_argument& argument, PyObject* value);
  kiln_value step_from(const kiln_argument& argument, PyObject* value);
  kiln_value records_from(const kiln_argument& argument, PyObject* value);

  Runtime& runtime_;
  ArrayReader& arrays_;
  std::vector<kiln_tensor> tensors_;  ///< never grows past its first capacity, so that they do not move
  std::vector<std::shared_ptr<void>> kept_;
};

}  // namespace kiln::python
