// A message is its length and then its bytes.
#include "core/bytes.hpp"
#include "platform/child.hpp"

namespace kiln::platform {

void Channel::send(std::string_view message) const {
  ByteWriter framed;
  framed.string(message);
  send_all(framed.bytes());
}

std::optional<std::string> Channel::receive() const {
  constexpr std::uint64_t longest_message = std::uint64_t{1} << 31U;
  std::string length(sizeof(std::uint64_t), '\0');
  if (!receive_exactly(length) || ByteReader(length).number() > longest_message) {
    return std::nullopt;
  }
  std::string message(ByteReader(length).number(), '\0');
  return receive_exactly(message) ? std::optional(std::move(message)) : std::nullopt;
}

}  // namespace kiln::platform
