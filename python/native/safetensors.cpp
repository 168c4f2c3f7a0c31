#include "safetensors.hpp"

#include <numeric>
#include <span>

#include "arrays.hpp"
#include "calls.hpp"
#include "runtime.hpp"

namespace kiln::python {

Object open_safetensors(Keywords& given) {
  const char* const path = given.text("path");
  auto checkpoint = std::make_unique<Owned<kiln_safetensors>>(create_in_kiln(
      kiln_safetensors_destroy, [&](kiln_safetensors** it) { return kiln_safetensors_open(path, it); }));

  const Object tensors(PyList_New(0));
  for (std::size_t i = 0; kiln_safetensors_tensor(checkpoint->get(), i) != nullptr; ++i) {
    const kiln_stored_tensor* const it = kiln_safetensors_tensor(checkpoint->get(), i);
    const Object shape = list_of(std::span(it->shape, it->axis_count),
                                 [](std::int64_t size) { return Object(PyLong_FromLongLong(size)); });
    converted(PyList_Append(
        tensors, build("(OsO)", string_of({it->name, it->name_size}).get(), it->type, shape.get())));
  }
  return build("(OO)", handle_for(std::move(checkpoint)).get(), tensors.get());
}

Object load_safetensors(Keywords& given) {
  kiln_runtime* const runtime = given.handle<Runtime>("runtime").get();
  const kiln_safetensors* const checkpoint = given.handle<Owned<kiln_safetensors>>("checkpoint").get();
  const Items items(given.object("arrays"));
  ArrayReader arrays(nullptr);
  std::vector<kiln_tensor> tensors;
  for (std::size_t i = 0; i < items.size(); ++i) {
    tensors.push_back(arrays.read(items[i], Access::write));
  }
  std::vector<std::size_t> indices(tensors.size());
  std::iota(indices.begin(), indices.end(), 0);

  const kiln_stream_ref stream = arrays.stream();
  call_kiln([&] {
    return kiln_safetensors_load(runtime, checkpoint, indices.data(), tensors.data(), tensors.size(), stream);
  });
  return Object::none();
}

}  // namespace kiln::python
