// A child process, and the messages between it and its parent.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "platform/descriptor.hpp"

namespace kiln::platform {

/// One end of a connection that carries whole messages.
class Channel {
 public:
  Channel() = default;
  explicit Channel(Descriptor connection) : connection_(std::move(connection)) {}

  /// Returns a child's end of the connection to its parent.
  static Channel to_parent();

  /// Sends a message. If the other end is gone, the next `receive` shows that.
  void send(std::string_view message) const;

  /// Says whether a message has arrived, or the other end has gone, within `timeout`.
  [[nodiscard]] bool wait_readable(std::chrono::milliseconds timeout) const;

  /// Waits for the next message. Returns nothing once the other end is gone.
  [[nodiscard]] std::optional<std::string> receive() const;

 private:
  // Each system defines these two. They return the number of bytes, which is 0 once the other end is gone.
  [[nodiscard]] std::size_t send_some(std::string_view bytes) const;
  [[nodiscard]] std::size_t receive_some(std::span<char> bytes) const;

  [[nodiscard]] std::optional<std::string> receive_bytes(std::size_t size) const;

  Descriptor connection_;
};

/// Says whether a variable, given as "NAME=value", is kept from children. These hold credentials.
constexpr bool is_withheld_from_children(std::string_view entry) {
  return entry.starts_with("AWS_") || entry.starts_with("KILN_REMOTE");
}

/// A child that prints nowhere and gets none of the terminal's signals. It is killed along with this object.
class ChildProcess {
 public:
  /// A `program` without a directory is looked for on PATH. The `argument` must need no quotes.
  ChildProcess(const std::filesystem::path& program, const std::string& argument);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess() { terminate(); }

  [[nodiscard]] const Channel& channel() const { return channel_; }

  /// Kills the child if it still runs, and says how it ended, such as "signal 11 (Segmentation fault)".
  std::string terminate();

 private:
  Channel channel_;
  NativeHandle process_{};  ///< its id on POSIX
};

/// Makes this process's allocations fail beyond `bytes` more than it has, and keeps its crashes from dumping
/// core.
void limit_own_memory(std::uint64_t bytes);

}  // namespace kiln::platform
