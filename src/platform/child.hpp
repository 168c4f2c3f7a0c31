// A child process, and the messages between it and its parent.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace kiln::platform {

class Descriptor;

/// One end of a connection that carries whole messages.
class Channel {
 public:
  explicit Channel(std::unique_ptr<Descriptor> connection);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  /// In a child, the way to its parent.
  static Channel to_parent();

  /// If the other end is gone, the next `receive` tells.
  void send(std::string_view message) const;

  /// Whether a message, or the end, has arrived within that time.
  [[nodiscard]] bool has_news(std::chrono::milliseconds patience) const;

  /// Nothing once the other end is gone.
  [[nodiscard]] std::optional<std::string> receive() const;

 private:
  void send_all(std::string_view bytes) const;
  [[nodiscard]] bool receive_exactly(std::string& bytes) const;

  std::unique_ptr<Descriptor> connection_;
};

/// It prints nowhere, and gets none of the terminal's signals. It is killed along with this object.
class Child {
 public:
  /// A `program` without a directory is looked for on PATH. The argument is one that needs no quotes.
  Child(const std::filesystem::path& program, const std::string& argument);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  [[nodiscard]] const Channel& channel() const { return *channel_; }

  /// Kills it if need be, and says how it ended, such as "signal 11 (Segmentation fault)".
  std::string end();

 private:
  struct Process;

  std::unique_ptr<Process> process_;
  std::unique_ptr<Channel> channel_;
};

/// Makes this process's allocations fail beyond `bytes` more than it has, and keeps its crashes from dumping
/// core.
void limit_own_memory(std::uint64_t bytes);

}  // namespace kiln::platform
