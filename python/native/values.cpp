#include "values.hpp"

#include <algorithm>

#include "peers.hpp"
#include "prepared_lists.hpp"

namespace kiln::python {
namespace {

kiln_value pointer_value(kiln_value_kind kind, const void* pointer, std::size_t count = 0) {
  return {0, kind, pointer, count, 0, 0};
}

kiln_value integer_value(std::int64_t value) {
  return {0, KILN_VALUE_INTEGER, nullptr, 0, value, 0};
}

bool is_sequence(PyObject* value) {
  return PyList_Check(value) || PyTuple_Check(value);
}

/// An array would convert to a number too, but only by waiting for the GPU.
void require_number(PyObject* value, const char* wanted) {
  const bool is_builtin = PyFloat_CheckExact(value) || PyLong_CheckExact(value) || PyBool_Check(value);
  if (!is_builtin && (PyNumber_Check(value) == 0 || ArrayReader::is_array(value))) {
    refuse_type_of(value, wanted);
  }
}

/// A seed may be unsigned.
kiln_value integer_from(PyObject* value) {
  require_number(value, "an int");
  const Object number(PyNumber_Index(value));
  int overflow = 0;
  const std::int64_t small = PyLong_AsLongLongAndOverflow(number, &overflow);
  return integer_value(
      overflow == 0 ? small : static_cast<std::int64_t>(converted(PyLong_AsUnsignedLongLong(number))));
}

kiln_value real_from(PyObject* value) {
  require_number(value, "a float");
  return {0, KILN_VALUE_REAL, nullptr, 0, 0, real_of(value)};
}

kiln_value flag_from(PyObject* value) {
  require_number(value, "a bool");
  return integer_value(converted(PyObject_IsTrue(value)));
}

std::string_view string_in(PyObject* value) {
  if (!PyUnicode_Check(value)) {
    refuse_type_of(value, "a str");
  }
  return text_of(value);
}

kiln_value text_from(PyObject* value) {
  const std::string_view text = string_in(value);
  return pointer_value(KILN_VALUE_TEXT, text.data(), text.size());
}

kiln_value choice_from(const kiln_argument& argument, PyObject* value) {
  const std::string_view given = string_in(value);
  std::string_view rest = argument.choices;
  for (std::int64_t index = 0; !rest.empty(); ++index) {
    const std::string_view choice = rest.substr(0, rest.find(' '));
    if (choice == given) {
      return integer_value(index);
    }
    rest.remove_prefix(std::min(choice.size() + 1, rest.size()));
  }
  refuse_value("is '" + std::string(given) + "', but must be one of: " + argument.choices);
}

[[noreturn]] void refuse_dtype(kiln_dtype given, std::span<const kiln_dtype> allowed) {
  std::string names;
  for (std::size_t i = 0; i < allowed.size(); ++i) {
    if (i > 0) {
      names += i + 1 < allowed.size() ? ", " : " or ";
    }
    names += name_of(allowed[i]);
  }
  refuse_type("has the dtype " + name_of(given) + ", but must have " + names);
}

}  // namespace

std::int32_t index_of(Arguments arguments, PyObject* keyword) {
  // A name that is a keyword of Python's, such as "from", is given with an underscore after it.
  std::string_view name = text_of(keyword);
  name.remove_suffix(name.ends_with('_') ? 1 : 0);
  const auto found =
      std::ranges::find(arguments, name, [](const kiln_argument* it) { return std::string_view(it->name); });
  if (found == arguments.end()) {
    refuse_type("is no argument of it");
  }
  return static_cast<std::int32_t>(found - arguments.begin());
}

template <class T>
T& Converter::keep(T value) {
  const auto kept = std::make_shared<T>(std::move(value));
  kept_.push_back(kept);
  return *kept;
}

kiln_value Converter::convert(const kiln_argument& argument, std::int32_t index, PyObject* value) {
  kiln_value result = value_of(argument, value);
  result.argument = index;
  return result;
}

kiln_value Converter::value_of(const kiln_argument& argument, PyObject* value) {
  switch (argument.type) {
    case KILN_ARGUMENT_TENSOR:
    case KILN_ARGUMENT_WORD:
      return tensor_from(argument, value);
    case KILN_ARGUMENT_WORKSPACE:
      return workspace_from(value);
    case KILN_ARGUMENT_LIST:
      return list_from(argument, value);
    case KILN_ARGUMENT_FLAG:
      return flag_from(value);
    case KILN_ARGUMENT_CHOICE:
      return choice_from(argument, value);
    case KILN_ARGUMENT_INTEGER:
      return integer_from(value);
    case KILN_ARGUMENT_REAL:
      return real_from(value);
    case KILN_ARGUMENT_SCALAR:
      return scalar_from(argument, value);
    case KILN_ARGUMENT_STEP:
      return step_from(argument, value);
    case KILN_ARGUMENT_TEXT:
      return text_from(value);
    case KILN_ARGUMENT_HANDLE: {
      void* const address = address_of(Object(PyNumber_Index(value)));
      if (std::string_view(argument.name) == "neighbours") {
        check_are_neighbours(address);
      }
      return pointer_value(KILN_VALUE_ADDRESS, address);
    }
    default:
      return records_from(argument, value);
  }
}

kiln_tensor Converter::read(const kiln_argument& argument, PyObject* array) {
  const kiln_tensor tensor = arrays_.read(array, argument.is_written != 0 ? Access::write : Access::read);
  const std::span allowed(argument.dtypes, argument.dtype_count);
  const kiln_dtype dtype =
      tensor.dtype.code == KILN_DTYPE_BOOL ? kiln_dtype{KILN_DTYPE_UINT, 8, 1} : tensor.dtype;
  if (!allowed.empty() && std::ranges::none_of(allowed, [&](kiln_dtype it) { return it == dtype; })) {
    refuse_dtype(tensor.dtype, allowed);
  }
  return tensor;
}

/// The pair `(matrix, i)` stands for `matrix[i]`, which takes PyTorch as long to make as a kernel to launch.
kiln_tensor Converter::read_row(const kiln_argument& argument, PyObject* pair) {
  if (PyTuple_Size(pair) != 2 || !PyLong_CheckExact(PyTuple_GetItem(pair, 1))) {
    refuse_type_of(pair, "an array on a GPU");
  }
  kiln_tensor row = read(argument, PyTuple_GetItem(pair, 0));
  const std::int64_t index = integer_of(PyTuple_GetItem(pair, 1));
  if (row.ndim != 2 || row.strides == nullptr || index < 0 || index >= row.shape[0]) {
    refuse_value("has no row " + std::to_string(index));
  }

  row.byte_offset += index * *row.strides++ * row.dtype.bits / 8;
  ++row.shape;
  --row.ndim;
  return row;
}

kiln_value Converter::tensor_from(const kiln_argument& argument, PyObject* array, kiln_value_kind kind) {
  const kiln_tensor tensor = PyTuple_CheckExact(array) ? read_row(argument, array) : read(argument, array);
  return pointer_value(
      kind, tensors_.size() < tensors_.capacity() ? &tensors_.emplace_back(tensor) : &keep(tensor));
}

kiln_value Converter::workspace_from(PyObject* array) {
  const kiln_tensor tensor = arrays_.read(array, Access::write);
  if (!is_contiguous(tensor)) {
    refuse_value("is not contiguous");
  }
  return pointer_value(KILN_VALUE_ADDRESS, data_of(tensor), size_of(tensor) * tensor.dtype.bits / 8);
}

kiln_value Converter::list_from(const kiln_argument& argument, PyObject* value) {
  // Only a `TensorList` and a `Column` have this attribute.
  const bool can_prepare = !PyList_CheckExact(value) && !ArrayReader::is_array(value) &&
                           PyObject_HasAttrString(value, "_prepared") != 0;
  if (!can_prepare && !is_sequence(value)) {
    return tensor_from(argument, value);
  }
  auto* const list = can_prepare ? &behind<PreparedList>(keep(attribute_of(value, "_prepared"))) : nullptr;
  if (const auto prepared = can_prepare ? list->find_unchanged(runtime_.get(), value, arrays_) : nullptr) {
    return pointer_value(KILN_VALUE_TENSOR_LIST, keep(prepared).get());
  }

  const Items& items = keep(Items(value));
  std::vector<kiln_tensor>& tensors = keep(std::vector<kiln_tensor>(items.size()));
  bool has_arrays = false;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (PyObject* const item = items[i]; item != Py_None) {
      tensors[i] =
          for_argument([&] { return "[" + std::to_string(i) + "]"; }, [&] { return read(argument, item); });
      has_arrays = true;
    }
  }

  if (has_arrays && can_prepare) {
    if (const auto prepared = list->find(runtime_.get(), tensors, arrays_)) {
      return pointer_value(KILN_VALUE_TENSOR_LIST, keep(prepared).get());
    }
  }
  return pointer_value(KILN_VALUE_TENSORS, tensors.data(), tensors.size());
}

kiln_value Converter::scalar_from(const kiln_argument& argument, PyObject* value) {
  if (!is_sequence(value)) {
    return ArrayReader::is_array(value) ? tensor_from(argument, value) : real_from(value);
  }

  const Items items(value);
  std::vector<float>& numbers = keep(std::vector<float>(items.size()));
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] = static_cast<float>(real_from(items[i]).real);
  }
  return pointer_value(KILN_VALUE_REALS, numbers.data(), numbers.size());
}

kiln_value Converter::step_from(const kiln_argument& argument, PyObject* value) {
  if (ArrayReader::is_array(value)) {
    return tensor_from(argument, value);
  }
  if (PyNumber_Check(value) != 0 || PyObject_HasAttrString(value, "counters") == 0) {
    return integer_from(value);
  }

  kiln_argument written = argument;
  written.is_written = 1;
  return tensor_from(written, keep(attribute_of(value, "counters")), KILN_VALUE_COUNTERS);
}

kiln_value Converter::records_from(const kiln_argument& argument, PyObject* value) {
  const Arguments members(argument.members, argument.member_count);
  const Items dictionaries(value);
  std::vector<kiln_record>& records = keep(std::vector<kiln_record>(dictionaries.size()));
  for (std::size_t i = 0; i < records.size(); ++i) {
    const Items& pairs = keep(Items(Object(PyMapping_Items(dictionaries[i]))));
    std::vector<kiln_value>& values = keep(std::vector<kiln_value>(pairs.size()));
    for (std::size_t j = 0; j < values.size(); ++j) {
      const Items pair(pairs[j]);
      const auto name = [&] {
        return "[" + std::to_string(i) + "]." + std::string(text_of(Object(PyObject_Str(pair[0]))));
      };
      values[j] = for_argument(name, [&] {
        const std::int32_t index = index_of(members, pair[0]);
        return pair[1] != Py_None ? convert(*members[index], index, pair[1]) : kiln_value{};
      });
    }
    records[i] = {values.data(), values.size()};
  }
  return pointer_value(KILN_VALUE_RECORDS, records.data(), records.size());
}

}  // namespace kiln::python
