#include "core/bytes.hpp"

namespace kiln {
namespace {

constexpr int number_size = 8;

}  // namespace

void ByteWriter::number(std::uint64_t value) {
  for (int i = 0; i < number_size; ++i) {
    bytes_ += static_cast<char>(value >> (8 * i));
  }
}

void ByteWriter::string(std::string_view value) {
  number(value.size());
  bytes_ += value;
}

std::uint64_t ByteReader::number() {
  std::uint64_t value = 0;
  int shift = 0;
  for (const char byte : take(number_size)) {
    value |= std::uint64_t{static_cast<unsigned char>(byte)} << shift;
    shift += 8;
  }
  return value;
}

std::string_view ByteReader::string() {
  return take(number());
}

std::string_view ByteReader::take(std::uint64_t size) {
  if (failed_ || size > rest_.size()) {
    failed_ = true;
    return {};
  }
  const std::string_view taken = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return taken;
}

std::string to_hex(std::string_view bytes) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string hex;
  for (const char byte : bytes) {
    hex += digits[static_cast<unsigned char>(byte) / 16];
    hex += digits[static_cast<unsigned char>(byte) % 16];
  }
  return hex;
}

}  // namespace kiln
