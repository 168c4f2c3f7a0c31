// Signing keys. Each is written as its name, a colon, and its bytes in base64.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "remote/settings.hpp"

namespace kiln::remote {

struct PublicKey {
  std::string name;
  std::string bytes;

  [[nodiscard]] std::string text() const;
};

class SecretKey {
 public:
  /// Throws unless `name` has only letters, digits, dots, dashes and underscores.
  static SecretKey generate(std::string name);

  /// `setting` stands for the file in errors.
  static SecretKey read(const std::filesystem::path& file, std::string_view setting);

  /// Writes a file that only its owner can read. Throws if there is one already.
  void write(const std::filesystem::path& file) const;

  [[nodiscard]] const PublicKey& public_key() const { return public_key_; }
  [[nodiscard]] std::string sign(std::string_view message) const;

 private:
  SecretKey(std::string name, std::string bytes);

  std::string bytes_;
  PublicKey public_key_;
};

/// Returns the keys of a list, in which commas or white space part them and `#` starts a comment.
std::vector<PublicKey> parse_public_keys(std::string_view text);

/// The keys that a runtime trusts, and the one that it signs with.
struct Keyring {
  /// Reads the files that `settings` names.
  explicit Keyring(const Settings& settings);

  [[nodiscard]] bool trusts(std::string_view public_key) const;
  [[nodiscard]] bool is_own(std::string_view public_key) const {
    return own && own->public_key().bytes == public_key;
  }

  bool trusts_any = false;
  std::vector<PublicKey> trusted;
  std::optional<SecretKey> own;
};

}  // namespace kiln::remote
