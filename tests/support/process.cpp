#include "support/process.hpp"

#include <array>
#include <cstdlib>
#include <thread>

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/format.hpp"
#include "core/text.hpp"
#include "platform/environment.hpp"

namespace kiln::test {
namespace {

void apply(const Environment& changes) {
  for (const auto& [name, value] : changes) {
    if (value) {
      setenv(name.c_str(), value->c_str(), 1);
    } else {
      unsetenv(name.c_str());
    }
  }
}

Environment with_libraries_from(const fs::path& directory, Environment environment) {
  const auto inherited = platform::variable("LD_LIBRARY_PATH");
  environment["LD_LIBRARY_PATH"] = directory.string() + (inherited ? ':' + *inherited : "");
  return environment;
}

}  // namespace

Process::Process(const Command& command) {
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

  const fs::path directory = command.directory.empty() ? output_.path() : command.directory;
  std::array<std::string, 3> line = {
      "/bin/sh", "-c",
      formatted("cd {} && exec env{}{} </dev/null >{} 2>{}", shell_word(directory.string()), removals, words,
                shell_word((output_ / "out").string()), shell_word((output_ / "err").string()))};
  const std::array<char*, 4> arguments = {line[0].data(), line[1].data(), line[2].data(), nullptr};

  // A test that was started in the background would pass on that it ignores Ctrl-C.
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
  const int error = posix_spawn(&id_, arguments[0], nullptr, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  if (error != 0) {
    throw std::system_error(error, std::generic_category());
  }
}

Process::~Process() {
  if (id_ != 0) {
    signal(SIGKILL);
    waitpid(id_, nullptr, 0);
  }
}

void Process::signal(int number) const {
  if (id_ != 0) {
    kill(id_, number);
  }
}

Outcome Process::so_far() const {
  return {-1, read(output_ / "out"), read(output_ / "err")};
}

Outcome Process::wait() {
  int status = 0;
  if (!eventually([&] { return waitpid(id_, &status, WNOHANG) != 0; })) {
    return so_far();
  }
  id_ = 0;
  Outcome outcome = so_far();
  outcome.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return outcome;
}

bool eventually(const std::function<bool()>& holds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(4);
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) {
      return false;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

Environment with_faults(const fs::path& below, const std::string& faults, Environment more) {
  more.insert(
      {{"LD_PRELOAD", built("stand_in/libkiln_faults.so")}, {"FAULTS_BELOW", below}, {"FAULTS", faults}});
  return more;
}

Environment with_stand_in(const std::string& gpus, Environment more) {
  more["STAND_IN_GPUS"] = gpus;
  more.emplace("KILN_CUBLASLT", built("stand_in/libcuda.so.1"));
  return with_libraries_from(built("stand_in"), std::move(more));
}

Environment without_driver(const Scratch& scratch, Environment more) {
  return with_libraries_from(scratch.write("no-driver/libcuda.so.1", "").parent_path(), std::move(more));
}

ScopedEnvironment::ScopedEnvironment(const Environment& changes) {
  for (const auto& change : changes) {
    before_[change.first] = platform::variable(change.first.c_str());
  }
  apply(changes);
}

ScopedEnvironment::~ScopedEnvironment() {
  apply(before_);
}

}  // namespace kiln::test
