#include <kiln/ops/storage.hpp>

#include "ops/families.hpp"

namespace kiln::ops {
namespace {

constexpr std::string_view storage_routes = "automatic direct buffered";

std::filesystem::path file_named(const Call& call, std::string_view path) {
  if (path.empty() || path.find('\0') != std::string_view::npos) {
    call.refuse("path is required, and must have no null character");
  }
  return std::u8string(path.begin(), path.end());
}

/// Returns the range of each tensor, or of a dense copy of it.
template <class Void>
std::vector<FileRange<Void>> ranges_of(const Call& call,
                                       const std::vector<TensorAt<BasicTensor<Void>>>& tensors) {
  call.refuse_capture();
  std::vector<FileRange<Void>> ranges;
  for (const auto& [tensor, offset] : tensors) {
    const std::string name = formatted("tensors[{}]", ranges.size());
    if (!tensor.has_value()) {
      refuse(call, "{} has no tensor", name);
    }
    check_tensor(call.operation(), name, tensor, any_type);
    if (tensor.size() > 0) {
      call.require_on_gpu(name, tensor.data());
    }
    const bool is_dense = tensor.is_dense() || tensor.size() == 0;
    Void* const data = is_dense
                           ? tensor.data()
                           : call.dense_copy(tensor, std::is_const_v<Void> ? Use::read : Use::write).data();
    ranges.push_back({offset, data, tensor.size() * size_of(tensor.dtype())});
  }
  return ranges;
}

constexpr TensorRules stored_rules = {.shape = "axes...", .types = any_type, .strides = Strides::any};

constexpr std::array loaded_members = {output<&TensorAt<Tensor>::tensor>("tensor", stored_rules),
                                       setting<&TensorAt<Tensor>::offset>("offset")};
constexpr std::array saved_members = {input<&TensorAt<ConstTensor>::tensor>("tensor", stored_rules),
                                      setting<&TensorAt<ConstTensor>::offset>("offset")};

struct LoadTensors {
  using Args = LoadTensorsArgs;
  static constexpr std::string_view name = "load_tensors";
  static constexpr std::string_view summary = "fills tensors from any offsets of a file";
  static constexpr std::string_view recorded_as = "copy";

  static constexpr std::array arguments = {setting<&Args::path>("path"),
                                           records<&Args::tensors>("tensors", loaded_members),
                                           choice<&Args::route>("route", storage_routes)};

  static void run(const Call& call, const Checked<LoadTensors>& a) {
    read_to_device(call.runtime(), file_named(call, a->path), ranges_of(call, a->tensors), a->route,
                   call.stream());
  }
};

struct SaveTensors {
  using Args = SaveTensorsArgs;
  static constexpr std::string_view name = "save_tensors";
  static constexpr std::string_view summary = "writes tensors to any offsets of a file";
  static constexpr std::string_view recorded_as = "copy";

  static constexpr std::array arguments = {
      setting<&Args::path>("path"), records<&Args::tensors>("tensors", saved_members),
      setting<&Args::truncate>("truncate"), choice<&Args::route>("route", storage_routes)};

  static void run(const Call& call, const Checked<SaveTensors>& a) {
    write_from_device(call.runtime(), file_named(call, a->path), ranges_of(call, a->tensors),
                      {a->truncate, a->route}, call.stream());
  }
};

}  // namespace

Operations storage_operations() {
  return operations_of<LoadTensors, SaveTensors>();
}

void load_tensors(Runtime& runtime, const LoadTensorsArgs& args, StreamRef stream) {
  run<LoadTensors>(runtime, args, stream);
}

void save_tensors(Runtime& runtime, const SaveTensorsArgs& args, StreamRef stream) {
  run<SaveTensors>(runtime, args, stream);
}

}  // namespace kiln::ops
