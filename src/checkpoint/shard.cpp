#include "checkpoint/shard.hpp"

#include "core/bytes.hpp"
#include "platform/paths.hpp"

namespace kiln::checkpoint {

Shard::Shard(const std::filesystem::path& path)
    : name_(text_of(path)), file_(platform::Descriptor::for_reading(path)), size_(current_size()) {}

Header Shard::read_header() const {
  const std::string prefix = read(0, prefix_bytes);
  if (prefix == "version ") {
    refuse(name_, "this is a pointer of Git LFS. Fetch the file itself with `git lfs pull`");
  }
  const std::uint64_t json_bytes = ByteReader(prefix).number();
  if (json_bytes > max_header_bytes) {
    refuse(name_, "this is no safetensors file, or its header is past the limit of {} bytes",
           max_header_bytes);
  }

  Header header = parse_header(read(prefix_bytes, json_bytes), name_);
  const std::uint64_t start = prefix_bytes + json_bytes;
  const std::uint64_t end = start + header.data_bytes();
  if (end != size_) {
    refuse(name_, "the file is {}: it has {} bytes, and its header describes {}",
           end > size_ ? "cut short" : "too long", size_, end);
  }
  for (Entry& entry : header.entries) {
    entry.begin += start;
    entry.end += start;
  }
  return header;
}

std::string Shard::read(std::uint64_t offset, std::size_t size) const {
  std::error_code error;
  std::string bytes = offset + size <= size_ ? file_.read(offset, size, error) : std::string();
  storage::check_file(error, "read", name_);
  if (bytes.size() != size) {
    refuse(name_, "the file is cut short: it ends before byte {}", offset + size);
  }
  return bytes;
}

storage::OpenFile Shard::whole_file() const {
  if (current_size() < size_) {
    refuse(name_, "the file is cut short: it ends before byte {}", size_);
  }
  return {file_, name_};
}

std::uint64_t Shard::current_size() const {
  std::error_code error;
  const std::uint64_t size = file_.regular_file(error).bytes;
  storage::check_file(error, "read", name_);
  return size;
}

}  // namespace kiln::checkpoint
