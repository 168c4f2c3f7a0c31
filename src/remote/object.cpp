#include "remote/object.hpp"

#include <algorithm>

#include "core/bytes.hpp"
#include "core/format.hpp"
#include "core/text.hpp"
#include "remote/sodium.hpp"

namespace kiln::remote {

std::string seal(const Object& object, const SecretKey& key) {
  const PublicKey& signer = key.public_key();
  ByteWriter writer;
  for (const std::string_view field : {object.request, object.target, object.compiler, object.payload,
                                       std::string_view(signer.name), std::string_view(signer.bytes)}) {
    writer.string(field);
  }
  const std::string message = std::string(object_format.magic) + writer.bytes();
  return message + key.sign(message);
}

std::optional<Object> read_object(std::string_view bytes) {
  if (bytes.size() > object_format.max_bytes || !consume(bytes, object_format.magic) ||
      bytes.size() < signature_bytes) {
    return std::nullopt;
  }
  ByteReader reader(bytes.substr(0, bytes.size() - signature_bytes));
  const Object object{reader.string(), reader.string(), reader.string(),
                      reader.string(), reader.string(), reader.string()};
  return reader.finished() ? std::optional(object) : std::nullopt;
}

std::optional<std::string> why_rejected(std::string_view bytes, std::string_view request,
                                        const Keyring& keyring) {
  const std::optional<Object> object = read_object(bytes);
  if (!object) {
    return "it is damaged, or cut short";
  }

  if (!keyring.trusts(object->public_key)) {
    // Printing the key would invite the user to trust whoever wrote to the server.
    return formatted("it is signed by a key that KILN_REMOTE_KEYS does not have, which calls itself '{}'",
                     printable_line(excerpt(object->key_name)));
  }
  if (object->request != request) {
    return "it is for another kernel";
  }

  // This comes last, because it takes as long as the object is large.
  const std::string_view message = bytes.substr(0, bytes.size() - signature_bytes);
  if (!is_signed(message, bytes.substr(message.size()), object->public_key)) {
    return "its signature is wrong, so it was altered";
  }
  return std::nullopt;
}

std::string pack(const std::vector<std::string>& objects) {
  ByteWriter writer;
  writer.strings(objects);
  return std::string(pack_format.magic) + writer.bytes();
}

std::vector<std::string_view> unpack(std::string_view bytes, std::size_t most) {
  ByteReader reader(consume(bytes, pack_format.magic) ? bytes : "");
  std::vector<std::string_view> objects;
  for (std::uint64_t left = std::min<std::uint64_t>(reader.number(), most); left > 0; --left) {
    const std::string_view object = reader.string();
    if (object.size() < signature_bytes) {
      break;
    }
    objects.push_back(object);
  }
  return objects;
}

}  // namespace kiln::remote
