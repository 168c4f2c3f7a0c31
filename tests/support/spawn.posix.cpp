#include "support/spawn.hpp"

#include <array>
#include <csignal>

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/format.hpp"
#include "core/text.hpp"
#include "platform/environment.hpp"

namespace kiln::test {
namespace {

std::string shell_line(const Command& command, const Scratch& own) {
  std::string removals;
  std::string words;
  for (const auto& [name, value] : command.environment) {
    if (value) {
      words += ' ' + shell_word(name + '=' + *value);
    } else {
      removals += " -u " + shell_word(name);
    }
  }
  for (const std::string& argument : command.arguments) {
    words += ' ' + shell_word(argument);
  }

  const fs::path directory = command.directory.empty() ? own.path() : command.directory;
  return formatted("cd {} && exec env{}{} <{} >{} 2>{}", shell_word(directory.string()), removals, words,
                   shell_word((own / "in").string()), shell_word((own / "out").string()),
                   shell_word((own / "err").string()));
}

std::optional<int> status_of(int process) {
  int status = 0;
  if (waitpid(process, &status, WNOHANG) == 0) {
    return std::nullopt;
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace

Spawned spawn(const Command& command, const Scratch& own) {
  std::array<std::string, 3> line = {"/bin/sh", "-c", shell_line(command, own)};
  const std::array<char*, 4> arguments = {line[0].data(), line[1].data(), line[2].data(), nullptr};

  // A test that was started in the background would pass on that it ignores Ctrl-C.
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
  int id = 0;
  const int error = posix_spawn(&id, arguments[0], nullptr, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  if (error != 0) {
    throw std::system_error(error, std::generic_category());
  }
  return {id, [id] { return status_of(id); }};
}

Environment with_libraries_from(const fs::path& directory, Environment environment) {
  const auto inherited = platform::variable("LD_LIBRARY_PATH");
  environment["LD_LIBRARY_PATH"] = directory.string() + (inherited ? ':' + *inherited : "");
  return environment;
}

}  // namespace kiln::test
