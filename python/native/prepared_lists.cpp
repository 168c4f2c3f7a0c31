#include "prepared_lists.hpp"

#include <algorithm>
#include <bit>

#include "calls.hpp"

namespace kiln::python {
namespace {

/// Passes `visit` each word that `tensor` adds to a fingerprint.
template <class Visit>
void for_each_word(const kiln_tensor& tensor, Visit visit) {
  visit(reinterpret_cast<std::intptr_t>(data_of(tensor)));
  visit(std::bit_cast<std::uint32_t>(tensor.dtype));
  visit(tensor.ndim);
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    visit(tensor.shape[axis]);
    visit(tensor.strides != nullptr ? tensor.strides[axis] : INT64_MIN);
  }
}

/// Takes the words of `tensor` from the front of a fingerprint, and says whether they were there.
bool consume(std::span<const std::int64_t>& words, const kiln_tensor& tensor) {
  bool is_same = true;
  for_each_word(tensor, [&](std::int64_t it) {
    is_same = is_same && !words.empty() && words.front() == it;
    words = words.subspan(is_same ? 1 : 0);
  });
  return is_same;
}

bool matches(std::span<const std::int64_t> words, std::span<const kiln_tensor> tensors) {
  return std::ranges::all_of(tensors, [&](const kiln_tensor& it) { return consume(words, it); }) &&
         words.empty();
}

}  // namespace

std::shared_ptr<kiln_tensor_list> PreparedList::find_unchanged(kiln_runtime* runtime, PyObject* list,
                                                               ArrayReader& arrays) {
  const bool is_column = PyList_Check(list) == 0;
  const Object items = is_column ? attribute_of(list, "_dictionaries") : Object::borrow(list);
  const Object key = is_column ? attribute_of(list, "_key") : Object();
  std::span<const std::int64_t> words = prepared_for_;
  Object first;
  for (Py_ssize_t i = 0, size = converted(PyList_Size(items)); i < size; ++i) {
    PyObject* array = PyList_GetItem(items, i);
    array = is_column ? PyDict_GetItem(array, key) : array;
    kiln_tensor tensor{};
    if (array == nullptr || (array != Py_None && !ArrayReader::peek(array, tensor)) ||
        !consume(words, tensor)) {
      return nullptr;
    }
    if (first == nullptr && array != Py_None) {
      first = Object::borrow(array);
    }
  }
  if (!words.empty() || first == nullptr) {
    return nullptr;
  }

  // The others have been checked before, and are on the same GPU. Other threads may run from here on.
  const auto found = prepared_;
  previous_.clear();
  arrays.read_and_keep(std::move(first));
  return arrays.is_capturing(runtime) ? nullptr : found;
}

std::shared_ptr<kiln_tensor_list> PreparedList::find(kiln_runtime* runtime,
                                                     std::span<const kiln_tensor> tensors,
                                                     ArrayReader& arrays) {
  if (arrays.is_capturing(runtime) || tensors.empty()) {
    return nullptr;
  }

  if (matches(prepared_for_, tensors)) {
    previous_.clear();
    return prepared_;
  }
  if (!matches(previous_, tensors)) {
    previous_.clear();
    for (const kiln_tensor& tensor : tensors) {
      for_each_word(tensor, [&](std::int64_t it) { previous_.push_back(it); });
    }
    repeats_ = 0;
    return nullptr;
  }
  if (++repeats_ < repeats_needed_) {
    return nullptr;
  }
  repeats_needed_ *= 2;

  // Freeing the list that this one replaces waits for the work that uses it. Other threads run meanwhile.
  Fingerprint now = previous_;
  const kiln_stream_ref stream = arrays.stream();
  prepared_ = create_in_kiln(kiln_tensor_list_destroy, [&](kiln_tensor_list** it) {
    return kiln_tensor_list_create(runtime, tensors.data(), tensors.size(), stream, it);
  });
  prepared_for_ = std::move(now);
  return prepared_;
}

Object make_prepared_list(Keywords& /*given*/) {
  return handle_for(std::make_unique<PreparedList>());
}

}  // namespace kiln::python
