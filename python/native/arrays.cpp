#include "arrays.hpp"

#include <functional>
#include <numeric>
#include <unordered_map>

#include "calls.hpp"
#include "dlpack.hpp"

namespace kiln::python {

/// Holds a `kiln._arrays.Library`, which describes each member.
struct Library {
  Object type;  ///< keeps another type from getting this one's address
  bool has_arrays = false;
  const dlpack::Table* table = nullptr;
  bool is_read_only = false;
  bool waits_for_stream = false;
  Object describe = {};
  Object gpu_of = {};
  Object current_stream = {};
  Object allocate = {};
};

namespace {

constexpr const char* arrays_module = "kiln._arrays";

const dlpack::Table* table_in(PyObject* capsule) {
  constexpr const char* name = "dlpack_exchange_api";
  const auto* table = PyCapsule_IsValid(capsule, name) != 0
                          ? static_cast<const dlpack::Table*>(PyCapsule_GetPointer(capsule, name))
                          : nullptr;
  while (table != nullptr && table->version.major != dlpack::known_major) {
    table = table->older;
  }
  return table != nullptr && table->view != nullptr ? table : nullptr;
}

Library look_up_library(const Object& type) {
  const Object library = call_in(arrays_module, "library_of", type);
  if (library == Py_None) {
    return {type};
  }
  return {.type = type,
          .has_arrays = true,
          .table = table_in(attribute_of(library, "table")),
          .is_read_only = attribute_of(library, "is_read_only") == Py_True,
          .waits_for_stream = attribute_of(library, "waits_for_stream") == Py_True,
          .describe = attribute_of(library, "describe"),
          .gpu_of = attribute_of(library, "gpu_of"),
          .current_stream = attribute_of(library, "current_stream"),
          .allocate = attribute_of(library, "allocate")};
}

/// The GIL guards the map, which is never freed because Python may be gone by then.
const Library& library_of(PyObject* value) {
  static auto& libraries = *new std::unordered_map<PyTypeObject*, Library>;
  static const Library* latest = nullptr;  // A list's arrays mostly have one type.
  PyTypeObject* const type = Py_TYPE(value);
  if (latest != nullptr && latest->type.get() == reinterpret_cast<PyObject*>(type)) {
    return *latest;
  }

  auto known = libraries.find(type);
  if (known == libraries.end()) {
    known = libraries.try_emplace(type, look_up_library(Object(PyObject_Type(value)))).first;
  }
  latest = &known->second;
  return *latest;
}

bool has_dense_axis(const kiln_tensor& tensor) {
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    if (tensor.shape[axis] > 1 && (tensor.strides == nullptr || tensor.strides[axis] == 1)) {
      return true;
    }
  }
  return false;
}

/// PyTorch may have yet to change the sign of complex numbers, or of a view of their imaginary parts. Such a
/// view starts in the middle of a number, and has no dense axis.
bool may_be_negated(const kiln_tensor& tensor) {
  const std::uintptr_t within_pair = tensor.dtype.bits / 4 - 1;
  const bool starts_within_pair = (reinterpret_cast<std::uintptr_t>(data_of(tensor)) & within_pair) != 0;
  return tensor.dtype.code == KILN_DTYPE_COMPLEX || (starts_within_pair && !has_dense_axis(tensor));
}

[[noreturn]] void refuse_write() {
  refuse_value("is read-only, but would be written to");
}

}  // namespace

ArrayReader::ArrayReader(PyObject* stream) {
  if (stream != nullptr && stream != Py_None) {
    choose(stream);
  }
}

void ArrayReader::choose(PyObject* stream) {
  const Items place(call_in(arrays_module, "place_of", stream));
  if (place[0] != Py_None) {
    device_ = static_cast<std::int32_t>(integer_of(place[0]));
  }
  stream_ = address_of(place[1]);
}

bool ArrayReader::is_array(PyObject* value) {
  return library_of(value).has_arrays;
}

bool ArrayReader::peek(PyObject* array, kiln_tensor& tensor) {
  const dlpack::Table* const table = library_of(array).table;
  if (table != nullptr && table->view(array, &tensor) == 0) {
    return true;
  }
  PyErr_Clear();  // The library's own description says better what is wrong with such an array.
  return false;
}

kiln_tensor ArrayReader::read(PyObject* array, Access access) {
  const Library& library = library_of(array);
  if (!library.has_arrays) {
    refuse_type_of(array, "an array on a GPU");
  }
  if (library.is_read_only && access == Access::write) {
    refuse_write();
  }

  kiln_tensor tensor{};
  if (!peek(array, tensor) || (tensor.data == nullptr && size_of(tensor) > 0)) {
    tensor = read_exported(library, array, access);
  }

  // The library refuses other memory, and negated views. It takes long to ask it.
  const bool is_cuda =
      tensor.device_type == KILN_DEVICE_CUDA || tensor.device_type == KILN_DEVICE_CUDA_MANAGED;
  if (!is_cuda || may_be_negated(tensor)) {
    tensor.device_id = static_cast<std::int32_t>(integer_of(call(library.gpu_of, array)));
  }
  tensor.device_type = KILN_DEVICE_CUDA;
  note_gpu(library, array, tensor, is_cuda);
  return tensor;
}

kiln_tensor ArrayReader::read_exported(const Library& library, PyObject* array, Access access) {
  const Object stream = stream_ ? Object(PyLong_FromVoidPtr(*stream_)) : Object::none();
  const Object& exported = kept_.emplace_front(call(library.describe, array, stream));
  if (PyTuple_Check(exported)) {
    return read_description(exported);
  }

  // The capsule is only borrowed from, so its own destructor releases the array.
  if (PyCapsule_IsValid(exported, "dltensor") != 0) {
    return *static_cast<const kiln_tensor*>(PyCapsule_GetPointer(exported, "dltensor"));
  }
  const auto* const versioned =
      static_cast<const dlpack::VersionedTensor*>(PyCapsule_GetPointer(exported, "dltensor_versioned"));
  if (versioned == nullptr) {
    throw Raised();
  }
  if (versioned->version.major != dlpack::known_major) {
    refuse_type("has version " + std::to_string(versioned->version.major) +
                " of DLPack, but kiln knows only 1");
  }
  if ((versioned->flags & dlpack::VersionedTensor::read_only) != 0 && access == Access::write) {
    refuse_write();
  }
  return versioned->tensor;
}

kiln_tensor ArrayReader::read_description(PyObject* description) {
  kiln_tensor tensor{nullptr, KILN_DEVICE_CUDA, 0, 0, {0, 0, 1}, nullptr, nullptr, 0};
  PyObject* address = nullptr;
  PyObject* shape = nullptr;
  PyObject* strides = nullptr;
  PyObject* owner = nullptr;
  if (PyArg_ParseTuple(description, "Oi(bb)O!O!O", &address, &tensor.device_id, &tensor.dtype.code,
                       &tensor.dtype.bits, &PyTuple_Type, &shape, &PyTuple_Type, &strides, &owner) == 0) {
    throw Raised();
  }

  tensor.data = address_of(address);
  tensor.ndim = static_cast<std::int32_t>(PyTuple_Size(shape));
  std::vector<std::int64_t>& axes = axes_.emplace_front(2 * static_cast<std::size_t>(tensor.ndim));
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    axes[axis] = integer_of(PyTuple_GetItem(shape, axis));
    axes[tensor.ndim + axis] = integer_of(PyTuple_GetItem(strides, axis));
  }
  tensor.shape = axes.data();
  tensor.strides = axes.data() + tensor.ndim;
  return tensor;
}

void ArrayReader::note_gpu(const Library& library, PyObject* array, const kiln_tensor& tensor, bool is_cuda) {
  if (device_ && *device_ != tensor.device_id) {
    refuse_value("is on GPU " + std::to_string(tensor.device_id) + ", but " +
                 (leader_ != nullptr ? "the arrays before it are" : "the call is") + " on GPU " +
                 std::to_string(*device_));
  }
  device_ = tensor.device_id;
  const bool is_ordered = library.table == nullptr && library.waits_for_stream;
  if (stream_ && (leader_ == nullptr || is_ordered || &library == leader_ || &library == follower_)) {
    return;
  }

  void* current = nullptr;
  if (library.table != nullptr && is_cuda) {
    converted(library.table->current_stream(KILN_DEVICE_CUDA, tensor.device_id, &current));
  } else {
    current = address_of(call(library.current_stream, build("i", tensor.device_id)));
  }

  if (!stream_) {
    stream_ = current;
    leader_ = &library;
    first_array_ = array;
  } else if (*stream_ != current) {
    refuse_value(
        "has another current stream than the arrays before it. Use one stream, or choose with stream=");
  }
  follower_ = &library;
}

kiln_stream_ref ArrayReader::stream() {
  if (!stream_) {
    choose(Py_None);
  }
  return {stream_.value_or(nullptr), device_ ? 1 : 0, device_.value_or(0)};
}

bool ArrayReader::is_capturing(kiln_runtime* runtime) {
  if (!is_capturing_) {
    const kiln_stream_ref current = stream();
    std::int32_t answer = 0;
    call_kiln([&] { return kiln_is_capturing(runtime, current, &answer); });
    is_capturing_ = answer != 0;
  }
  return *is_capturing_;
}

bool ArrayReader::can_allocate() const {
  return leader_ != nullptr && leader_->allocate != Py_None;
}

void* ArrayReader::allocate(std::size_t bytes) {
  const Object size(PyLong_FromSize_t(bytes));
  return data_of(read(kept_.emplace_front(call(leader_->allocate, first_array_, size)), Access::write));
}

std::int64_t size_of(const kiln_tensor& tensor) {
  return std::accumulate(tensor.shape, tensor.shape + tensor.ndim, std::int64_t{1}, std::multiplies());
}

bool is_contiguous(const kiln_tensor& tensor) {
  std::int64_t expected = 1;
  for (int axis = tensor.ndim - 1; tensor.strides != nullptr && axis >= 0; --axis) {
    if (tensor.shape[axis] > 1 && tensor.strides[axis] != expected) {
      return size_of(tensor) == 0;
    }
    expected *= tensor.shape[axis];
  }
  return true;
}

std::string name_of(kiln_dtype dtype) {
  return std::string(text_of(call_in("kiln._dtypes", "name_of", build("(ii)", dtype.code, dtype.bits))));
}

}  // namespace kiln::python
