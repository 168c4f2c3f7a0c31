#include <kiln/safetensors.hpp>

#include "c_api/boundary.hpp"
#include "c_api/values.hpp"
#include "platform/paths.hpp"

struct kiln_safetensors : kiln::Safetensors {
  explicit kiln_safetensors(const std::filesystem::path& path) : Safetensors(path) {
    for (const auto& [name, tensor] : tensors()) {
      listed.push_back({sizeof(kiln_stored_tensor), name.data(), name.size(), tensor.type.c_str(),
                        tensor.shape.begin(), static_cast<std::size_t>(tensor.shape.rank())});
    }
  }

  std::vector<kiln_stored_tensor> listed;
};

kiln_error* kiln_safetensors_open(const char* path, kiln_safetensors** checkpoint) {
  using namespace kiln::c_api;
  return produce(checkpoint, [&] { return new kiln_safetensors(kiln::path_of(&required(path, "path"))); });
}

void kiln_safetensors_destroy(kiln_safetensors* checkpoint) {
  delete checkpoint;
}

const kiln_stored_tensor* kiln_safetensors_tensor(const kiln_safetensors* checkpoint, size_t index) {
  return checkpoint != nullptr && index < checkpoint->listed.size() ? &checkpoint->listed[index] : nullptr;
}

kiln_error* kiln_safetensors_load(kiln_runtime* runtime, const kiln_safetensors* checkpoint,
                                  const size_t* indices, const kiln_tensor* tensors, size_t count,
                                  kiln_stream_ref stream) {
  using namespace kiln::c_api;
  return guarded([&] {
    const std::vector views = tensors_of(tensors, count);
    std::map<std::string, kiln::Tensor> destinations;
    for (const std::size_t index : array_of(indices, count, "indices")) {
      const kiln_stored_tensor* const stored =
          kiln_safetensors_tensor(&required(checkpoint, "checkpoint"), index);
      const kiln::Tensor& view = views[destinations.size()];
      if (stored == nullptr ||
          !destinations.emplace(std::string(stored->name, stored->name_size), view).second) {
        kiln::fail(kiln::ErrorCode::invalid_argument,
                   "the checkpoint has no tensor {}, or it is asked for twice", index);
      }
    }
    required(checkpoint, "checkpoint").load(required(runtime, "runtime"), destinations, stream_of(stream));
  });
}
