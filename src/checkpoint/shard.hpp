#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "checkpoint/header.hpp"
#include "storage/transfer.hpp"

namespace kiln::checkpoint {

/// Holds one open file of a checkpoint.
class Shard {
 public:
  explicit Shard(const std::filesystem::path& path);

  [[nodiscard]] const std::string& name() const { return name_; }

  /// Returns the header, with offsets that count from the start of the file.
  [[nodiscard]] Header read_header() const;

  /// Returns the open file. Throws if it has been cut short since it was opened.
  [[nodiscard]] storage::OpenFile whole_file() const;

 private:
  /// Returns exactly `size` bytes, or throws.
  [[nodiscard]] std::string read(std::uint64_t offset, std::size_t size) const;

  [[nodiscard]] std::uint64_t current_size() const;

  std::string name_;
  platform::Descriptor file_;
  std::uint64_t size_;
};

}  // namespace kiln::checkpoint
