#include "contents.hpp"

#include <span>

namespace kiln::python {

Object addresses_in(Keywords& given) {
  constexpr std::size_t usual_items = 6;
  const Items containers(given.object("containers"));
  std::vector<const void*> addresses;
  addresses.reserve(usual_items * containers.size());

  for (std::size_t i = 0; i < containers.size(); ++i) {
    PyObject* const container = containers[i];
    if (PyDict_Check(container)) {
      PyObject* value = nullptr;
      for (Py_ssize_t place = 0; PyDict_Next(container, &place, nullptr, &value) != 0;) {
        addresses.push_back(value);
      }
    } else if (PyList_Check(container) || PyTuple_Check(container)) {
      const Items items(container);
      for (std::size_t j = 0; j < items.size(); ++j) {
        addresses.push_back(items[j]);
      }
    }
  }
  return Object(PyBytes_FromStringAndSize(reinterpret_cast<const char*>(addresses.data()),
                                          static_cast<Py_ssize_t>(std::span(addresses).size_bytes())));
}

}  // namespace kiln::python
