#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "cache/key.hpp"
#include "platform/process_lock.hpp"

namespace kiln::cache {

inline constexpr std::uint64_t default_max_bytes = std::uint64_t{4} << 30U;

/// One cache directory, which threads and processes share freely. Nothing is created in it until something is
/// compiled.
class Store {
 public:
  /// Entries are code, so a `named` directory is not used while anyone may write to it. Without a name, the
  /// user's default directory is used, and only while it is private. A size of 0 turns the cache off.
  explicit Store(const std::optional<std::filesystem::path>& named,
                 std::uint64_t max_bytes = default_max_bytes);

  /// The root is empty if there is neither a named directory nor a home.
  [[nodiscard]] const std::filesystem::path& root() const { return root_; }
  [[nodiscard]] std::uint64_t max_bytes() const { return max_bytes_; }
  [[nodiscard]] bool is_on() const { return max_bytes_ > 0; }

  /// Returns why the root must not be used, whether the cache is on or off.
  [[nodiscard]] std::optional<std::string> why_untrusted() const;
  [[nodiscard]] bool may_read() const { return is_on() && !why_untrusted(); }

  /// Returns an entry's payload, or nothing if the entry is absent, unreadable, damaged or untrusted.
  [[nodiscard]] std::optional<std::string> read(const Key& key) const;

  /// Keeps an entry from eviction for longer.
  void note_use(const Key& key) const;

  /// Returns the lock that lets one process compile `key` while others wait. It is null if the cache is off
  /// or cannot be written.
  [[nodiscard]] std::unique_ptr<platform::ProcessLock> lock_for(const Key& key) const;

  /// Adds or replaces an entry, or throws an error that says why not and which setting would help.
  void write(const Key& key, std::string_view payload) const;

  /// Writes a tuning result or the index of a source, which does not count towards the size and is never
  /// evicted. Throws like `write`.
  void write_lasting(const Key& key, std::string_view payload) const;

  /// Throws as `write` would, but leaves no file.
  void require_writable() const;

 private:
  struct TrustedFolders;

  [[nodiscard]] bool is_trusted(const Key& key, std::optional<std::uint32_t> owner) const;
  [[nodiscard]] std::optional<std::string> prepare_root() const;
  void write_file(const std::filesystem::path& relative, std::string_view bytes) const;

  std::filesystem::path root_;
  bool is_default_;
  std::uint64_t max_bytes_;
  std::shared_ptr<TrustedFolders> trusted_;
};

inline std::optional<std::string> read_entry(const std::filesystem::path& root, const Key& key) {
  return Store(root).read(key);
}

}  // namespace kiln::cache
