// The cryptography of the remote cache, which is all libsodium's. Each function throws if that cannot be
// loaded.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace kiln::remote {

inline constexpr std::size_t hash_bytes = 32;
inline constexpr std::size_t public_key_bytes = 32;
inline constexpr std::size_t secret_key_bytes = 64;
inline constexpr std::size_t signature_bytes = 64;

/// Returns BLAKE2b-256 of `bytes`.
std::string strong_digest(std::string_view bytes);

/// Returns SHA-256 of `bytes`, which S3 asks for.
std::string sha256(std::string_view bytes);

/// Returns a new secret key for Ed25519.
std::string generate_secret_key();

/// Works out the public key from the secret's first half. An intact secret has the same as its second half.
std::string public_key_of(std::string_view secret_key);

std::string sign(std::string_view message, std::string_view secret_key);
bool is_signed(std::string_view message, std::string_view signature, std::string_view public_key);

std::string to_base64(std::string_view bytes);
std::optional<std::string> from_base64(std::string_view text);

}  // namespace kiln::remote
