#include "platform/descriptor.hpp"

#include <tuple>
#include <utility>

namespace kiln::platform {

Descriptor::Descriptor(Descriptor&& other) noexcept
    : handle_(std::exchange(other.handle_, no_handle)), open_error_(other.open_error_) {}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(handle_, other.handle_);
  std::swap(open_error_, other.open_error_);
  return *this;
}

Descriptor::~Descriptor() {
  std::ignore = close();
}

std::string Descriptor::read(std::uint64_t offset, std::size_t size, std::error_code& error) const {
  std::string bytes(size, '\0');
  bytes.resize(read_into(offset, bytes, error));
  return bytes;
}

std::size_t Descriptor::read_into(std::uint64_t offset, std::span<char> bytes, std::error_code& error) const {
  std::size_t done = 0;
  for (std::size_t count = 1; done < bytes.size() && count > 0; done += count) {
    count = read_some(offset + done, bytes.subspan(done), error);
  }
  return error ? 0 : done;
}

std::error_code Descriptor::write_at(std::optional<std::uint64_t> offset, std::string_view bytes) const {
  std::error_code error = open_error_;
  for (std::size_t done = 0; !error && done < bytes.size();) {
    done += write_some(offset ? std::optional(*offset + done) : std::nullopt, bytes.substr(done), error);
  }
  return error;
}

std::error_code Descriptor::close() {
  return is_open() ? close_handle(std::exchange(handle_, no_handle)) : std::error_code();
}

}  // namespace kiln::platform
