// The payload of a binary's cache entry, which is a stored format.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cache/store.hpp"
#include "jit/compile_inputs.hpp"

namespace kiln::detail {

/// What an entry was made from, for telling people how it differs from the one they need.
struct Provenance {
  std::string kiln_version;
  std::vector<std::string> files;    ///< their base names, the source first
  std::vector<std::string> digests;  ///< of each file
  std::vector<std::string> options;
  std::vector<std::string> instantiations;

  static Provenance of(const CompileInputs& inputs);

  /// Returns whether the binary is only one part of a link, and cannot be loaded.
  [[nodiscard]] bool is_object() const;

  /// Returns a name such as "saxpy.cu (saxpy<float>)".
  [[nodiscard]] std::string name() const;

  bool operator==(const Provenance&) const = default;
};

/// Only an entry that was compiled while a remote cache was named has these.
struct RemoteNote {
  std::string request = {};  ///< lets a push know what it signs, which the entry's own hash is too weak for
  std::uint64_t compile_microseconds = 0;  ///< what a hit saves

  bool operator==(const RemoteNote&) const = default;
};

struct BinaryRecord {
  Provenance provenance;
  compile::Dependencies dependencies;
  Binary binary;
  RemoteNote note = {};

  bool operator==(const BinaryRecord&) const = default;
};

std::string encode_record(const Provenance& provenance, const compile::Dependencies& dependencies,
                          const Binary& binary, const RemoteNote& note = {});
std::optional<BinaryRecord> decode_record(std::string_view payload);

/// Decodes the payload of any entry. The signature of an object that was fetched is not checked, so such a
/// record is only for showing.
std::optional<BinaryRecord> decode_record(const cache::Key& key, std::string_view payload);

/// Returns an entry's record, or nothing if the entry is absent, unreadable, damaged or untrusted.
std::optional<BinaryRecord> read_record(const cache::Store& store, const cache::Key& key);

inline std::optional<BinaryRecord> read_record(const std::filesystem::path& root, const cache::Key& key) {
  return read_record(cache::Store(root), key);
}

}  // namespace kiln::detail
