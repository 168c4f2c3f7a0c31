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

  const auto check = [&](std::error_code error) {
    if (error) {
      fail(ErrorCode::system_failed, "cannot write {}: {}", name, error.message());
    }
  };
  check(platform::replace_named_file(path, [&](const platform::Descriptor& file) {
    ByteWriter start;
    start.string(json);
    check(file.write(start.bytes()));
    for (const checkpoint::Entry& entry : header.entries) {
      checkpoint::download(runtime, tensors.at(entry.name), stream,
                           [&](std::string_view part) { check(file.write(part)); });
    }
    return std::error_code();
  }));
}

}  // namespace kiln
