// Implements `Safetensors`.
#include <algorithm>
#include <utility>
#include <vector>

#include <kiln/safetensors.hpp>

#include "checkpoint/shard.hpp"
#include "checkpoint/transfer.hpp"
#include "core/tensor.hpp"
#include "core/text.hpp"
#include "platform/files.hpp"
#include "platform/paths.hpp"

namespace kiln {
namespace {

/// Returns `path`, or for a folder the file in it that `transformers` would open.
std::filesystem::path find_checkpoint(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!is_directory(path, ignored)) {
    return path;
  }
  for (const char* const name : {"model.safetensors", "model.safetensors.index.json"}) {
    if (platform::stat_file(path / name)) {
      return path / name;
    }
  }
  checkpoint::refuse(text_of(path),
                     "the folder has neither model.safetensors nor model.safetensors.index.json");
}

}  // namespace

struct Safetensors::State {
  struct Place {
    std::size_t shard;
    std::uint64_t offset;
    std::uint64_t bytes;
  };

  explicit State(const std::filesystem::path& path) : name(text_of(path)) {
    if (path.extension() == ".json") {
      add_shards(path);
    } else {
      add_shard(path);
    }
  }

  void add_shards(const std::filesystem::path& index) {
    std::error_code error;
    const std::string json = platform::read_file(index, error, checkpoint::max_header_bytes);
    if (error) {
      fail(ErrorCode::system_failed, "cannot read {}: {}", name, error.message());
    }

    for (const auto& [file, listed] : checkpoint::parse_index(json, name)) {
      add_shard(index.parent_path() / path_of(file));
      for (const std::string& tensor : listed) {
        if (const auto found = places.find(tensor);
            found == places.end() || found->second.shard + 1 != shards.size()) {
          checkpoint::refuse(name, "the shard {} lacks the tensor '{}'", excerpt(file), excerpt(tensor));
        }
      }
    }
  }

  void add_shard(const std::filesystem::path& path) {
    checkpoint::Header header = shards.emplace_back(path).read_header();
    metadata.merge(header.metadata);
    for (checkpoint::Entry& entry : header.entries) {
      const auto [place, is_new] =
          places.emplace(entry.name, Place{shards.size() - 1, entry.begin, entry.end - entry.begin});
      if (!is_new) {
        checkpoint::refuse(name, "the tensor '{}' is in both {} and {}", excerpt(entry.name),
                           shards[place->second.shard].name(), shards.back().name());
      }
      tensors.emplace(std::move(entry.name), std::move(entry.tensor));
    }
  }

  std::string name;
  std::vector<checkpoint::Shard> shards;
  std::map<std::string, StoredTensor, std::less<>> tensors;
  std::map<std::string, Place, std::less<>> places;
  CheckpointMetadata metadata;
};

Safetensors::Safetensors(const std::filesystem::path& path)
    : state_(std::make_shared<State>(find_checkpoint(path))) {}

const std::map<std::string, StoredTensor, std::less<>>& Safetensors::tensors() const {
  return state_->tensors;
}

const StoredTensor& Safetensors::at(std::string_view name) const {
  if (const auto found = tensors().find(name); found != tensors().end()) {
    return found->second;
  }

  std::vector<std::string_view> names;
  for (const auto& [known, tensor] : tensors()) {
    names.emplace_back(known);
  }
  fail(ErrorCode::invalid_argument, "{} has no tensor '{}'{}", state_->name, excerpt(name),
       suggestion(name, names));
}

const CheckpointMetadata& Safetensors::metadata() const {
  return state_->metadata;
}

void Safetensors::load(Runtime& runtime, std::string_view name, const Tensor& to, StreamRef stream) const {
  load(runtime, {{std::string(name), to}}, stream);
}

void Safetensors::load(Runtime& runtime, const std::map<std::string, Tensor>& destinations,
                       StreamRef stream) const {
  std::map<std::size_t, std::vector<ops::TensorAt<Tensor>>> by_shard;
  for (const auto& [name, to] : destinations) {
    const StoredTensor& stored = at(name);
    const State::Place place = state_->places.find(name)->second;
    const bool takes_bytes = to.dtype() == DType::u8 && to.shape() == Dims(place.bytes);
    if (!to.has_value() || !(takes_bytes || (stored.dtype == to.dtype() && stored.shape == to.shape()))) {
      fail(ErrorCode::invalid_argument, "the tensor '{}' of {} is {} of {}, but its destination is {}",
           excerpt(name), state_->name, to_string(stored.shape), excerpt(stored.type),
           to.has_value() ? formatted("{} of {}", to_string(to.shape()), name_of(to.dtype())) : "absent");
    }
    by_shard[place.shard].push_back({to, place.offset});
  }

  for (auto& [shard, its_tensors] : by_shard) {
    std::ranges::sort(its_tensors, {}, &ops::TensorAt<Tensor>::offset);
    checkpoint::upload(runtime, state_->shards[shard].whole_file(), its_tensors, stream);
  }
}

}  // namespace kiln
