#include "remote/sodium.hpp"

#include "core/fail.hpp"
#include "core/lazy.hpp"
#include "platform/system.hpp"
#include "remote/library.hpp"

namespace kiln::remote {
namespace {

/// These are declared here, so that building needs no libsodium.
struct Sodium {
  using Length = unsigned long long;

  int (*generichash)(char* out, std::size_t, const char* in, Length, const char* key, std::size_t) = nullptr;
  int (*hash_sha256)(char* out, const char* in, Length) = nullptr;
  int (*sign_keypair)(char* public_key, char* secret_key) = nullptr;
  int (*sign_seed_keypair)(char* public_key, char* secret_key, const char* seed) = nullptr;
  int (*sign_detached)(char* signature, Length*, const char* message, Length,
                       const char* secret_key) = nullptr;
  int (*sign_verify_detached)(const char* signature, const char* message, Length,
                              const char* public_key) = nullptr;
  char* (*bin2base64)(char* text, std::size_t, const char* bytes, std::size_t, int variant) = nullptr;
  int (*base642bin)(char* bytes, std::size_t, const char* text, std::size_t, const char* ignored,
                    std::size_t* size, const char** end, int variant) = nullptr;
};

constexpr int usual_base64 = 1;

Sodium load_sodium() {
  const Library library = platform::is_windows
                              ? Library("libsodium", {"libsodium-26.dll", "libsodium.dll"}, "libsodium23")
                              : Library("libsodium", {"libsodium.so.26", "libsodium.so.23"}, "libsodium23");
  Sodium functions;
  library.resolve(functions.generichash, "crypto_generichash");
  library.resolve(functions.hash_sha256, "crypto_hash_sha256");
  library.resolve(functions.sign_keypair, "crypto_sign_keypair");
  library.resolve(functions.sign_seed_keypair, "crypto_sign_seed_keypair");
  library.resolve(functions.sign_detached, "crypto_sign_detached");
  library.resolve(functions.sign_verify_detached, "crypto_sign_verify_detached");
  library.resolve(functions.bin2base64, "sodium_bin2base64");
  library.resolve(functions.base642bin, "sodium_base642bin");

  int (*initialise)() = nullptr;
  library.resolve(initialise, "sodium_init");
  if (initialise() < 0) {
    fail(ErrorCode::no_library, "libsodium could not be initialised");
  }
  return functions;
}

const Sodium& sodium() {
  return made_once([] { return load_sodium(); });
}

}  // namespace

std::string strong_digest(std::string_view bytes) {
  std::string digest(hash_bytes, '\0');
  sodium().generichash(digest.data(), digest.size(), bytes.data(), bytes.size(), nullptr, 0);
  return digest;
}

std::string sha256(std::string_view bytes) {
  std::string digest(hash_bytes, '\0');
  sodium().hash_sha256(digest.data(), bytes.data(), bytes.size());
  return digest;
}

std::string generate_secret_key() {
  std::string public_key(public_key_bytes, '\0');
  std::string secret_key(secret_key_bytes, '\0');
  sodium().sign_keypair(public_key.data(), secret_key.data());
  return secret_key;
}

// NOLINTBEGIN(bugprone-suspicious-stringview-data-usage): keys and signatures have fixed sizes

std::string public_key_of(std::string_view secret_key) {
  std::string public_key(public_key_bytes, '\0');
  std::string again(secret_key_bytes, '\0');
  sodium().sign_seed_keypair(public_key.data(), again.data(), secret_key.data());
  return public_key;
}

std::string sign(std::string_view message, std::string_view secret_key) {
  std::string signature(signature_bytes, '\0');
  sodium().sign_detached(signature.data(), nullptr, message.data(), message.size(), secret_key.data());
  return signature;
}

bool is_signed(std::string_view message, std::string_view signature, std::string_view public_key) {
  return signature.size() == signature_bytes && public_key.size() == public_key_bytes &&
         sodium().sign_verify_detached(signature.data(), message.data(), message.size(), public_key.data()) ==
             0;
}

// NOLINTEND(bugprone-suspicious-stringview-data-usage)

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
  sodium().bin2base64(text.data(), text.size(), bytes.data(), bytes.size(), usual_base64);
  text.pop_back();
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  std::string bytes(text.size(), '\0');
  std::size_t size = 0;
  if (text.empty() || sodium().base642bin(bytes.data(), bytes.size(), text.data(), text.size(), nullptr,
                                          &size, nullptr, usual_base64) != 0) {
    return std::nullopt;
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace kiln::remote
