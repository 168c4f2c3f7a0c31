#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "cache/key.hpp"

namespace kiln::cache {

/// A cache directory. It holds no lock and no state, so threads and processes share it freely, and nothing
/// is created until an entry is written.
class Store {
 public:
  /// A `named` directory is trusted. Without one, the user's default directory is used, but only while it
  /// is private, because entries are executable code.
  explicit Store(const std::optional<std::filesystem::path>& named);

  /// Empty if there is neither a named directory nor a home.
  [[nodiscard]] const std::filesystem::path& root() const { return root_; }

  /// The payload. An entry that is absent, unreadable or damaged is a miss.
  [[nodiscard]] std::optional<std::string> read(const Key& key) const;

  /// Adds or replaces an entry, or throws an error that says why not and which setting would help.
  void write(const Key& key, std::string_view payload) const;

  /// Throws as `write` would, but leaves no file.
  void require_writable() const;

 private:
  [[nodiscard]] std::optional<std::string> why_untrusted() const;
  void write_file(const std::filesystem::path& relative, std::string_view bytes) const;

  std::filesystem::path root_;
  bool is_default_;
};

}  // namespace kiln::cache
