// How a compile becomes a cache key, and its result a cache entry's payload. Both are stored formats.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <kiln/binary.hpp>

#include "cache/key.hpp"
#include "compile/compiler.hpp"

namespace kiln::detail {

/// Hashed once per program, and then stands for the tree in each of its keys.
std::string digest_of(const compile::SourceTree& tree);

cache::Key key_of(const compile::Job& job, std::string_view tree_digest, std::string compiler_identity);

struct BinaryRecord {
  Binary binary;

  /// The version of the toolkit's headers that the compile could see, or "". It is not in the key, so that a
  /// machine without a toolkit can still find the entry.
  std::string toolkit;

  bool operator==(const BinaryRecord&) const = default;
};

std::string encode_record(const Binary& binary, std::string_view toolkit);
std::optional<BinaryRecord> decode_record(std::string_view payload);

}  // namespace kiln::detail
