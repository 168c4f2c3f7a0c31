// Implements `save_safetensors`.
#include <kiln/safetensors.hpp>

#include "checkpoint/header.hpp"
#include "checkpoint/transfer.hpp"
#include "core/bytes.hpp"
#include "platform/files.hpp"
#include "platform/paths.hpp"

namespace kiln {

void save_safetensors(Runtime& runtime, const std::filesystem::path& path,
                      const std::map<std::string, ConstTensor>& tensors, const CheckpointMetadata& metadata,
                      StreamRef stream) {
  const std::string name = text_of(path);
  if (path.extension() == ".json") {
    fail(ErrorCode::invalid_argument, "cannot save tensors to {}, because that is the name of an index",
         name);
  }
  const std::string json = checkpoint::format_header(checkpoint::plan_header(tensors, metadata));

  // A file that is past a limit of the reader must not replace one that can be read.
  if (json.size() > checkpoint::max_header_bytes) {
    checkpoint::refuse(name, "the header would be past the limit of {} bytes", checkpoint::max_header_bytes);
  }
  const checkpoint::Header header = checkpoint::parse_header(json, name);

  ByteWriter start;
  start.string(json);
  std::vector<ops::TensorAt<ConstTensor>> placed;
  for (const checkpoint::Entry& entry : header.entries) {
    placed.push_back({tensors.at(entry.name), start.bytes().size() + entry.begin});
  }

  const auto write = [&](const platform::Descriptor& file) {
    storage::check_file(file.write(start.bytes()), "write", name);
    if (!placed.empty()) {
      checkpoint::download(runtime, {file, name}, placed, stream);
    }
    return std::error_code();
  };
  storage::check_file(platform::replace_named_file(path, write), "write", name);
}

}  // namespace kiln
