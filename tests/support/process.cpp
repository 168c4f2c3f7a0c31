#include "support/process.hpp"

#include <cstdlib>

#include <sys/wait.h>

#include "core/text.hpp"
#include "platform/environment.hpp"

namespace kiln::test {
namespace {

std::string shell_word(const std::string& text) {
  return " '" + replace_all(text, "'", R"('\'')") + "'";
}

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

Outcome run(const Command& command) {
  std::string removals;
  std::string words;
  for (const auto& [name, value] : command.environment) {
    if (value) {
      words += shell_word(name + '=' + *value);
    } else {
      removals += " -u" + shell_word(name);
    }
  }
  for (const std::string& argument : command.arguments) {
    words += shell_word(argument);
  }

  const Scratch output;
  const fs::path directory = command.directory.empty() ? output.path() : command.directory;
  const std::string line = "cd" + shell_word(directory) + " && timeout -s KILL 120 env" + removals + words +
                           " >" + shell_word(output / "out") + " 2>" + shell_word(output / "err");
  const int status = std::system(line.c_str());  // NOLINT(bugprone-command-processor): every word is quoted
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), read(output / "out"),
          read(output / "err")};
}

Environment with_stand_in(const std::string& gpus, Environment more) {
  more["STAND_IN_GPUS"] = gpus;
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
