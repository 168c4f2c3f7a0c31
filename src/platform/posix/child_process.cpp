#include "platform/child_process.hpp"

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <fstream>
#include <vector>

#include <poll.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "core/fail.hpp"
#include "platform/posix/api.hpp"

namespace kiln::platform {
namespace {

/// Starts a child and returns 0, or else an error number. The socket becomes the child's standard input.
int spawn(pid_t& id, std::string program, std::string argument, int socket) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
  for (const int output : {STDOUT_FILENO, STDERR_FILENO}) {
    posix_spawn_file_actions_addopen(&actions, output, "/dev/null", O_WRONLY, 0);
  }

  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);

  std::vector<char*> environment;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (!is_withheld_from_children(*entry)) {
      environment.push_back(*entry);
    }
  }
  environment.push_back(nullptr);

  const std::array<char*, 3> arguments = {program.data(), argument.data(), nullptr};
  const int error =
      posix_spawnp(&id, program.c_str(), &actions, &attributes, arguments.data(), environment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

/// Returns the size of this process's address space, which is terabytes under a sanitizer.
std::uint64_t mapped_bytes() {
  std::uint64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
}

}  // namespace

Channel Channel::to_parent() {
  return Channel(Descriptor(STDIN_FILENO));
}

bool Channel::wait_readable(std::chrono::milliseconds timeout) const {
  pollfd wanted{connection_.handle(), POLLIN, 0};
  return ::poll(&wanted, 1, static_cast<int>(timeout.count())) > 0;
}

std::size_t Channel::send_some(std::string_view bytes) const {
  const auto send = [&] { return ::send(connection_.handle(), bytes.data(), bytes.size(), MSG_NOSIGNAL); };
  return static_cast<std::size_t>(std::max<ssize_t>(0, retry_interrupted(send)));
}

std::size_t Channel::receive_some(std::span<char> bytes) const {
  const auto receive = [&] { return ::recv(connection_.handle(), bytes.data(), bytes.size(), 0); };
  return static_cast<std::size_t>(std::max<ssize_t>(0, retry_interrupted(receive)));
}

ChildProcess::ChildProcess(const std::filesystem::path& program, const std::string& argument) {
  std::array<int, 2> ends{};
  int error = ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0 ? 0 : errno;
  if (error == 0) {
    channel_ = Channel(Descriptor(ends[0]));
    error = spawn(process_, program, argument, Descriptor(ends[1]).handle());
  }
  if (error != 0) {
    fail(ErrorCode::system_failed, "cannot start {}: {}", program.string(),
         std::generic_category().message(error));
  }
}

std::string ChildProcess::terminate() {
  const pid_t id = std::exchange(process_, 0);
  int status = 0;

  // The child must not be killed if the host has reaped it, or if this is a forked copy of its parent.
  pid_t reaped = id > 0 ? ::waitpid(id, &status, WNOHANG) : -1;
  if (reaped == 0) {
    ::kill(id, SIGKILL);
    reaped = retry_interrupted([&] { return ::waitpid(id, &status, 0); });
  }

  if (reaped < 0) {
    return "an unknown status";
  }
  return WIFSIGNALED(status) ? formatted("signal {} ({})", WTERMSIG(status), ::strsignal(WTERMSIG(status)))
                             : formatted("status {}", WEXITSTATUS(status));
}

void limit_own_memory(std::uint64_t bytes) {
  const rlimit no_core{0, 0};
  ::setrlimit(RLIMIT_CORE, &no_core);

  rlimit memory{};
  ::getrlimit(RLIMIT_AS, &memory);
  const std::uint64_t mapped = mapped_bytes();
  memory.rlim_cur =
      std::min<rlim_t>(memory.rlim_cur, mapped + std::min<std::uint64_t>(bytes, RLIM_INFINITY - mapped));
  ::setrlimit(RLIMIT_AS, &memory);
}

}  // namespace kiln::platform
