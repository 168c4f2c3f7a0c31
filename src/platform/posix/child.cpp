#include "platform/child.hpp"

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <fstream>

#include <poll.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "core/fail.hpp"
#include "platform/posix/descriptor.hpp"

namespace kiln::platform {
namespace {

/// Returns an error number. The socket becomes the child's standard input.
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

  const std::array<char*, 3> arguments = {program.data(), argument.data(), nullptr};
  const int error = posix_spawnp(&id, program.c_str(), &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

/// Terabytes, in a program that was built with a sanitizer.
std::uint64_t mapped_bytes() {
  std::uint64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
}

}  // namespace

struct Child::Process {
  pid_t id = 0;
};

Channel::Channel(std::unique_ptr<Descriptor> connection) : connection_(std::move(connection)) {}

Channel::~Channel() = default;

Channel Channel::to_parent() {
  return Channel(std::make_unique<Descriptor>(STDIN_FILENO));
}

void Channel::send_all(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::send(connection_->number(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(count));
    } else if (errno != EINTR) {
      return;
    }
  }
}

bool Channel::has_news(std::chrono::milliseconds patience) const {
  pollfd wanted{connection_->number(), POLLIN, 0};
  return ::poll(&wanted, 1, static_cast<int>(patience.count())) > 0;
}

bool Channel::receive_exactly(std::string& bytes) const {
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count = ::recv(connection_->number(), &bytes[done], bytes.size() - done, 0);
    if (count > 0) {
      done += static_cast<std::size_t>(count);
    } else if (count == 0 || errno != EINTR) {
      return false;
    }
  }
  return true;
}

Child::Child(const std::filesystem::path& program, const std::string& argument)
    : process_(std::make_unique<Process>()) {
  std::array<int, 2> ends{};
  int error = ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0 ? 0 : errno;
  if (error == 0) {
    const Descriptor theirs(ends[1]);
    channel_ = std::make_unique<Channel>(std::make_unique<Descriptor>(ends[0]));
    error = spawn(process_->id, program, argument, theirs.number());
  }
  if (error != 0) {
    fail(ErrorCode::system_failed, "cannot start {}: {}", program.string(),
         std::generic_category().message(error));
  }
}

Child::~Child() {
  end();
}

std::string Child::end() {
  const pid_t id = std::exchange(process_->id, 0);
  int status = 0;
  // It is not ours to kill if the host has reaped it, or if this is a forked copy of its parent.
  pid_t reaped = id > 0 ? ::waitpid(id, &status, WNOHANG) : -1;
  if (reaped == 0) {
    ::kill(id, SIGKILL);
    do {
      reaped = ::waitpid(id, &status, 0);
    } while (reaped < 0 && errno == EINTR);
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
