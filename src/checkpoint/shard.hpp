#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "checkpoint/header.hpp"
#include "platform/descriptor.hpp"

namespace kiln::checkpoint {

/// Holds one open file of a checkpoint.
class Shard {
 public:
  explicit Shard(const std::filesystem::path& path);

  [[nodiscard]] const std::string& name() const { return name_; }

  /// Returns the header, with offsets that count from the start of the file.
  [[nodiscard]] Header read_header() const;

  /// Returns exactly `size` bytes, or throws.
  [[nodiscard]] std::string read(std::uint64_t offset, std::size_t size) const;

 private:
  void check(std::error_code error) const;

  std::string name_;
  platform::Descriptor file_;
  std::uint64_t size_ = 0;
};

}  // namespace kiln::checkpoint
