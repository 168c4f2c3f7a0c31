// Reads and writes the JSON of safetensors: the header of a file, and the index of shards.
//
// A file has the header's size in 8 little-endian bytes, the header, and the tensors' bytes without a gap.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <kiln/safetensors.hpp>

#include "core/fail.hpp"

namespace kiln::checkpoint {

inline constexpr std::size_t prefix_bytes = 8;

/// The format's own library has the same limit.
inline constexpr std::size_t max_header_bytes = 100'000'000;

struct Entry {
  std::string name;
  StoredTensor tensor;
  std::uint64_t begin = 0;  ///< counts from the end of the header
  std::uint64_t end = 0;
};

struct Header {
  std::vector<Entry> entries;  ///< in the order of their bytes
  CheckpointMetadata metadata;

  [[nodiscard]] std::uint64_t data_bytes() const { return entries.empty() ? 0 : entries.back().end; }
};

/// Throws the error for what is wrong with the file `origin`.
template <class... Args>
[[noreturn]] void refuse(std::string_view origin, fmt::format_string<const Args&...> format,
                         const Args&... arguments) {
  fail(ErrorCode::invalid_checkpoint, "{}: {}", origin, formatted(format, arguments...));
}

/// Parses a header, and checks that each tensor has as many bytes as it needs, right after the one before.
Header parse_header(std::string_view json, std::string_view origin);

/// Lays the tensors out so that each is aligned to its elements.
Header plan_header(const std::map<std::string, ConstTensor>& tensors, const CheckpointMetadata& metadata);

/// Returns the header's JSON, filled up with spaces to a multiple of 8 bytes.
std::string format_header(const Header& header);

/// Parses an index, and returns the names of the tensors for each shard's file name.
std::map<std::string, std::vector<std::string>> parse_index(std::string_view json, std::string_view origin);

}  // namespace kiln::checkpoint
