#include "remote/keys.hpp"

#include <algorithm>
#include <utility>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "platform/files.hpp"
#include "platform/paths.hpp"
#include "remote/secret_file.hpp"
#include "remote/sodium.hpp"

namespace kiln::remote {
namespace {

constexpr std::size_t longest_name = 64;
constexpr const char* keys_setting = "KILN_REMOTE_KEYS";

bool is_key_name(std::string_view name) {
  const auto is_allowed = [](char c) {
    return (is_word_character(c) && c > 0 && c < '\x7f') || c == '.' || c == '-';
  };
  return !name.empty() && name.size() <= longest_name && std::ranges::all_of(name, is_allowed);
}

/// Returns the name and the bytes of either kind of key, or two empty strings.
std::pair<std::string, std::string> split_key(std::string_view text) {
  const std::size_t colon = text.find(':');
  if (colon == npos || !is_key_name(text.substr(0, colon))) {
    return {};
  }
  return {std::string(text.substr(0, colon)), from_base64(text.substr(colon + 1)).value_or("")};
}

/// Returns the words outside comments. Joining files leaves byte order marks within, and copying from a web
/// page leaves no-break spaces.
std::vector<std::string> words_of(std::string_view text) {
  const std::string plain =
      replace_all(replace_all(std::string(text), "\xEF\xBB\xBF", "\n"), "\xC2\xA0", " ");
  std::vector<std::string> words;
  for (const std::string_view line : split(plain, "\n")) {
    for (const std::string_view word : split(line.substr(0, line.find('#')), " \t\r,;\"'")) {
      words.emplace_back(word);
    }
  }
  return words;
}

}  // namespace

std::string PublicKey::text() const {
  return name + ':' + to_base64(bytes);
}

SecretKey::SecretKey(std::string name, std::string bytes)
    : bytes_(std::move(bytes)), public_key_{std::move(name), public_key_of(bytes_)} {}

SecretKey SecretKey::generate(std::string name) {
  if (!is_key_name(name)) {
    fail(ErrorCode::invalid_argument,
         "'{}' cannot name a key. Use up to {} letters, digits, dots, dashes and underscores", name,
         longest_name);
  }
  return {std::move(name), generate_secret_key()};
}

SecretKey SecretKey::read(const std::filesystem::path& file, std::string_view setting) {
  const std::vector<std::string> words = words_of(read_secret_file(file, setting));
  auto [name, bytes] = split_key(words.size() == 1 ? words.front() : "");
  if (bytes.size() != secret_key_bytes || !bytes.ends_with(public_key_of(bytes))) {
    fail(ErrorCode::invalid_argument,
         "the file that {} names holds {}. `kiln key generate` writes a secret one", setting,
         bytes.size() == public_key_bytes ? "a public key" : "no key, or a damaged one");
  }
  return {std::move(name), std::move(bytes)};
}

void SecretKey::write(const std::filesystem::path& file) const {
  if (platform::stat_file(file)) {
    fail(ErrorCode::system_failed,
         "{} exists already, and a key is never replaced. Choose another name, or print its public key with "
         "`kiln key show`",
         text_of(file));
  }
  const std::string text = formatted("{}:{}\n", public_key_.name, to_base64(bytes_));
  if (const std::error_code error = platform::AtomicFile(file, platform::Sharing::none).commit(text)) {
    fail(ErrorCode::system_failed, "cannot write {}: {}", text_of(file), error.message());
  }
}

std::string SecretKey::sign(std::string_view message) const {
  return remote::sign(message, bytes_);
}

std::vector<PublicKey> parse_public_keys(std::string_view text) {
  std::vector<PublicKey> keys;
  for (const std::string& word : words_of(text)) {
    auto [name, bytes] = split_key(word);
    if (bytes.size() != public_key_bytes) {
      fail(ErrorCode::invalid_argument, "key {} of {} is {}", keys.size() + 1, keys_setting,
           bytes.size() == secret_key_bytes
               ? "a secret one. Give the public key, which `kiln key show` prints"
               : "not of the form name:base64 that `kiln key generate` prints");
    }
    keys.push_back({std::move(name), std::move(bytes)});
  }
  return keys;
}

Keyring::Keyring(const Settings& settings) : trusts_any(to_lower(settings.keys) == "any") {
  if (settings.signing_key) {
    own = SecretKey::read(*settings.signing_key, "KILN_REMOTE_SIGNING_KEY");
  }
  if (trusts_any || settings.keys.empty()) {
    return;
  }

  // A path of Windows has a colon too.
  const bool is_file = !contains(settings.keys, ":") || platform::stat_file(settings.keys_file);
  trusted = parse_public_keys(is_file ? read_secret_file(settings.keys_file, keys_setting) : settings.keys);
  if (trusted.empty()) {
    fail(ErrorCode::invalid_argument, "{} has no key", keys_setting);
  }
}

bool Keyring::trusts(std::string_view public_key) const {
  return trusts_any || is_own(public_key) || std::ranges::count(trusted, public_key, &PublicKey::bytes) > 0;
}

}  // namespace kiln::remote
