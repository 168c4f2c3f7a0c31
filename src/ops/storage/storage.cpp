#include <algorithm>
#include <numeric>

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

std::string name_of_tensor(std::size_t index) {
  return formatted("tensors[{}]", index);
}

void check_outputs_are_apart(const Call& call, const std::vector<Rows>& outputs) {
  std::vector<std::size_t> order(outputs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t index) { return std::pair(outputs[index].begin, index); });
  for (auto first = order.begin(); first != order.end(); ++first) {
    const Rows& own = outputs[*first];
    if (own.end != 0 && overlaps_itself(*own.layout)) {
      refuse(call, "the elements of {} overlap each other: it has the shape {} and the strides {}",
             name_of_tensor(*first), to_string(own.layout->shape()), to_string(own.layout->strides()));
    }
    for (auto other = first + 1; other != order.end() && outputs[*other].begin < own.end; ++other) {
      if (overlap(own, outputs[*other])) {
        refuse(call, "{} overlaps {} in memory", name_of_tensor(*other), name_of_tensor(*first));
      }
    }
  }
}

/// Returns the range of each tensor, or of a dense copy of it.
template <class Void>
std::vector<FileRange<Void>> ranges_of(const Call& call,
                                       const std::vector<TensorAt<BasicTensor<Void>>>& tensors) {
  call.refuse_capture();
  std::vector<Rows> checked;
  for (const auto& [tensor, offset] : tensors) {
    const std::string name = name_of_tensor(checked.size());
    if (!tensor.has_value()) {
      refuse(call, "{} has no tensor", name);
    }
    Rows& rows = checked.emplace_back(check_tensor(call.operation(), name, tensor, any_type));
    rows.name = {};
    rows.layout = &tensor;  // An output was checked through a temporary view.
    if (tensor.size() > 0) {
      call.require_on_gpu(name, tensor.data());
    }
  }
  if constexpr (!std::is_const_v<Void>) {
    check_outputs_are_apart(call, checked);
  }

  std::vector<FileRange<Void>> ranges;
  for (const auto& [tensor, offset] : tensors) {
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
