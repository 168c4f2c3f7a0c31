/// @file
/// Checkpoints in the safetensors format.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <kiln/dtype.hpp>
#include <kiln/export.hpp>
#include <kiln/stream.hpp>
#include <kiln/tensor.hpp>

namespace kiln {

/// Describes a tensor of a checkpoint.
struct StoredTensor {
  std::string type;            ///< as the file spells it, such as "BF16"
  std::optional<DType> dtype;  ///< empty if kiln has no such type
  Dims shape;                  ///< has no axis for a scalar
};

/// Holds the texts that a checkpoint has beside its tensors.
using CheckpointMetadata = std::map<std::string, std::string, std::less<>>;

/// Reads a checkpoint of one file or several. It keeps them open, so a save over them does not change what it
/// reads. Copies share the files, and any threads may use them at once.
class KILN_API Safetensors {
 public:
  /// Opens a file, an index of shards that ends in `.json`, or a folder with `model.safetensors` or
  /// `model.safetensors.index.json`. It checks all headers, and needs no GPU.
  explicit Safetensors(const std::filesystem::path& path);

  /// Returns all tensors by name.
  [[nodiscard]] const std::map<std::string, StoredTensor, std::less<>>& tensors() const;

  /// Returns the tensor of that name. Throws if there is none.
  [[nodiscard]] const StoredTensor& at(std::string_view name) const;

  /// Returns the metadata of all files. Of shards that disagree on a key, the first by name counts.
  [[nodiscard]] const CheckpointMetadata& metadata() const;

  /// Copies a tensor into device memory of the same shape and type, with any strides that ops::copy() can
  /// write. A tensor of any type also loads as its bytes, into one axis of u8.
  ///
  /// It runs after the work queued in `stream`, and waits until it has finished. After an error, `to` may be
  /// partly written.
  void load(Runtime& runtime, std::string_view name, const Tensor& to, StreamRef stream = {}) const;

  /// Copies several tensors by name. That is faster than one at a time, because their transfers overlap.
  void load(Runtime& runtime, const std::map<std::string, Tensor>& destinations, StreamRef stream = {}) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

/// Writes tensors in device memory, with any strides, to one file. It runs after the work queued in `stream`.
/// A file that exists stays whole until the new one is on the disk.
KILN_API void save_safetensors(Runtime& runtime, const std::filesystem::path& path,
                               const std::map<std::string, ConstTensor>& tensors,
                               const CheckpointMetadata& metadata = {}, StreamRef stream = {});

}  // namespace kiln
