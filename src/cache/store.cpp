#include "cache/store.hpp"

#include "cache/entry.hpp"
#include "core/fail.hpp"
#include "platform/environment.hpp"
#include "platform/files.hpp"

namespace kiln::cache {
namespace {

namespace fs = std::filesystem;

fs::path default_root() {
  const auto directory = platform::user_cache_directory();
  return directory ? *directory / "kiln" : fs::path();
}

[[noreturn]] void refuse(const fs::path& root, std::string_view reason) {
  fail(ErrorCode::system_failed,
       "cannot use the cache directory{}{}: {}. Set KILN_CACHE_DIR to a directory that you can write to",
       root.empty() ? "" : " ", root.string(), reason);
}

}  // namespace

Store::Store(const std::optional<fs::path>& named)
    : root_(named ? *named : default_root()), is_default_(!named) {}

std::optional<std::string> Store::read(const Key& key) const {
  if (why_untrusted()) {
    return std::nullopt;
  }
  std::error_code error;
  return decode_entry(key, platform::read_file(root_ / key.path(), error));
}

void Store::write(const Key& key, std::string_view payload) const {
  write_file(key.path(), encode_entry(key, payload));
}

void Store::require_writable() const {
  const fs::path probe = platform::temporary_name("probe");
  write_file(probe, {});
  std::error_code ignored;
  fs::remove(root_ / probe, ignored);
}

std::optional<std::string> Store::why_untrusted() const {
  if (root_.empty()) {
    return "this user has no home directory";
  }
  return is_default_ ? platform::why_not_private(root_) : std::nullopt;
}

void Store::write_file(const fs::path& relative, std::string_view bytes) const {
  std::error_code error;
  if (is_default_ && !root_.empty()) {
    error = platform::create_private_directories(root_);
  }
  if (const auto reason = why_untrusted()) {
    refuse(root_, *reason);
  }

  const fs::path file = root_ / relative;
  if (!error) {
    fs::create_directories(file.parent_path(), error);
  }
  if (!error) {
    error = platform::replace_file(file, bytes);
  }
  if (error) {
    refuse(root_, error.message());
  }
}

}  // namespace kiln::cache
