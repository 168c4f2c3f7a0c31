// Owned references and exceptions over Python's stable ABI.
#pragma once

#include <cstdint>
#include <memory>
#include <new>
#include <string>
#include <string_view>
#include <typeinfo>
#include <utility>

#include <Python.h>

namespace kiln::python {

/// Is thrown once a Python exception has been set.
struct Raised {};

/// Owns a reference to a Python object, or nothing.
class Object {
 public:
  Object() = default;

  /// Takes over what a function of Python's has returned, and throws if that function has failed.
  explicit Object(PyObject* result) : pointer_(result) {
    if (result == nullptr) {
      throw Raised();
    }
  }

  Object(const Object& other) noexcept : pointer_(Py_XNewRef(other.pointer_)) {}
  Object(Object&& other) noexcept : pointer_(other.release()) {}
  ~Object() { Py_XDECREF(pointer_); }

  Object& operator=(Object other) noexcept {
    std::swap(pointer_, other.pointer_);
    return *this;
  }

  static Object borrow(PyObject* object) { return Object(Py_XNewRef(object)); }
  static Object none() { return borrow(Py_None); }

  operator PyObject*() const noexcept { return pointer_; }
  [[nodiscard]] PyObject* get() const noexcept { return pointer_; }
  PyObject* release() noexcept { return std::exchange(pointer_, nullptr); }

 private:
  PyObject* pointer_ = nullptr;
};

/// Passes on the result of a conversion that reports failure as -1.
template <class T>
T converted(T value) {
  if (value == static_cast<T>(-1) && PyErr_Occurred() != nullptr) {
    throw Raised();
  }
  return value;
}

inline std::int64_t integer_of(PyObject* number) {
  return converted(PyLong_AsLongLong(number));
}

inline double real_of(PyObject* number) {
  return converted(PyFloat_AsDouble(number));
}

inline void* address_of(PyObject* number) {
  void* const address = PyLong_AsVoidPtr(number);
  converted(address == nullptr ? -1 : 0);
  return address;
}

/// Returns the bytes of a `bytes` or the UTF-8 of a `str`. They end with a zero, and last as long as `text`.
inline std::string_view text_of(PyObject* text) {
  Py_ssize_t size = 0;
  const char* data = nullptr;
  if (PyBytes_Check(text)) {
    data = PyBytes_AsString(text);
    size = PyBytes_Size(text);
  } else {
    data = PyUnicode_AsUTF8AndSize(text, &size);
  }
  converted(data == nullptr ? -1 : 0);
  return {data, static_cast<std::size_t>(size)};
}

inline Object string_of(std::string_view text) {
  return Object(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "backslashreplace"));
}

inline Object attribute_of(PyObject* object, const char* name) {
  return Object(PyObject_GetAttrString(object, name));
}

template <class... Arguments>
Object call(PyObject* function, const Arguments&... arguments) {
  return Object(PyObject_CallFunctionObjArgs(function, static_cast<PyObject*>(arguments)..., nullptr));
}

/// Calls a function of one of the package's modules, none of which imports this one.
template <class... Arguments>
Object call_in(const char* module, const char* function, const Arguments&... arguments) {
  return call(attribute_of(Object(PyImport_ImportModule(module)), function), arguments...);
}

/// Builds a value as `Py_BuildValue` does.
template <class... Values>
Object build(const char* format, Values... values) {
  return Object(Py_BuildValue(format, values...));
}

/// Returns a list of what `convert` makes of each item.
template <class Items, class Convert>
Object list_of(const Items& items, Convert convert) {
  Object list(PyList_New(0));
  for (const auto& item : items) {
    converted(PyList_Append(list, convert(item)));
  }
  return list;
}

/// Holds the items of any iterable, so that no other thread can take them away.
class Items {
 public:
  explicit Items(PyObject* iterable)
      : tuple_(PyList_Check(iterable) ? PyList_AsTuple(iterable) : PySequence_Tuple(iterable)),
        size_(static_cast<std::size_t>(PyTuple_Size(tuple_))) {}

  [[nodiscard]] std::size_t size() const { return size_; }
  PyObject* operator[](std::size_t i) const { return PyTuple_GetItem(tuple_, static_cast<Py_ssize_t>(i)); }

 private:
  Object tuple_;
  std::size_t size_;
};

/// Gives `value` to Python as an opaque handle.
template <class T>
Object handle_for(std::unique_ptr<T> value) {
  const auto destroy = [](PyObject* it) {
    delete static_cast<T*>(PyCapsule_GetPointer(it, typeid(T).name()));
  };
  Object handle(PyCapsule_New(value.get(), typeid(T).name(), destroy));
  value.release();  // NOLINT(bugprone-unused-return-value): the capsule owns it now
  return handle;
}

/// Returns what `handle_for` was given.
template <class T>
T& behind(PyObject* handle) {
  void* const value = PyCapsule_GetPointer(handle, typeid(T).name());
  if (value == nullptr) {
    throw Raised();
  }
  return *static_cast<T*>(value);
}

/// Runs the body of a function that Python has called.
template <class Body>
PyObject* for_python(Body body) {
  try {
    return body().release();
  } catch (const Raised&) {
    return nullptr;
  } catch (const std::bad_alloc&) {
    return PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
    return nullptr;
  }
}

/// The arguments of a call in Python's fastest convention. The values of keywords follow the positional ones.
struct FastArguments {
  PyObject* const* values;
  std::size_t positional;
  PyObject* keywords;  ///< a tuple, or null

  template <class Visit>
  void for_each_keyword(Visit visit) const {
    const Py_ssize_t count = keywords != nullptr ? PyTuple_Size(keywords) : 0;
    for (Py_ssize_t i = 0; i < count; ++i) {
      visit(PyTuple_GetItem(keywords, i), values[positional + i]);
    }
  }
};

/// Returns a Python function that calls `Method` of the object behind `handle`.
template <class T, Object (T::*Method)(const FastArguments&)>
Object bind(PyObject* handle) {
  const auto entry = +[](PyObject* self, PyObject* const* values, Py_ssize_t count, PyObject* keywords) {
    return for_python(
        [&] { return (behind<T>(self).*Method)({values, static_cast<std::size_t>(count), keywords}); });
  };
  static PyMethodDef definition{"call", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(entry)),
                                METH_FASTCALL | METH_KEYWORDS, nullptr};
  return Object(PyCFunction_NewEx(&definition, handle, nullptr));
}

}  // namespace kiln::python
