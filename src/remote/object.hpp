// What a remote cache stores. An object and a pack have these layouts, in the encoding of core/bytes.hpp:
//
//     "kiln-object-1\n" | request | target | compiler | payload | key's name | public key | signature
//     "kiln-pack-1\n" | a list of objects
//
// The signature is Ed25519's 64 bytes, of all that comes before it. A pack has none of its own.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "remote/keys.hpp"

namespace kiln::remote {

/// How an answer is known from its first bytes, and how large it may grow.
struct Format {
  std::string_view magic;
  std::size_t max_bytes;
};

inline constexpr Format object_format{"kiln-object-1\n", std::size_t{64} << 20U};
inline constexpr Format pack_format{"kiln-pack-1\n", std::size_t{512} << 20U};

/// The fields are views of the object's bytes.
struct Object {
  std::string_view request;  ///< the strong digest of all that the binary was made from
  std::string_view target;
  std::string_view compiler;
  std::string_view payload;  ///< as in an entry of the cache
  std::string_view key_name = {};
  std::string_view public_key = {};
};

/// Returns the bytes of `object`, signed with `key`.
std::string seal(const Object& object, const SecretKey& key);

/// Divides an object into its fields. They prove nothing until `why_rejected` has passed it.
std::optional<Object> read_object(std::string_view bytes);

/// Returns why `bytes` must not serve `request`, unless a trusted key has signed them for that very request.
std::optional<std::string> why_rejected(std::string_view bytes, std::string_view request,
                                        const Keyring& keyring);

std::string pack(const std::vector<std::string>& objects);

/// Returns views of a pack's first objects, up to `most` of them. It stops at any damage.
std::vector<std::string_view> unpack(std::string_view bytes, std::size_t most);

}  // namespace kiln::remote
