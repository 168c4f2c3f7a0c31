#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "support/files.hpp"

namespace kiln::test {

/// Changes to the environment. A variable without a value is removed.
using Environment = std::map<std::string, std::optional<std::string>>;

struct Command {
  std::vector<std::string> arguments;  ///< the program first
  Environment environment = {};
  fs::path directory = {};
};

struct Outcome {
  int status;  ///< 128 + the signal, if one ended the process
  std::string out;
  std::string err;
};

/// Runs a program and waits for it. One that hangs is killed after two minutes.
Outcome run(const Command& command);

/// Makes a process see the stand-in driver, with GPUs such as "90,80".
Environment with_stand_in(const std::string& gpus, Environment more = {});

/// Makes a process find no driver, even on a machine that has one.
Environment without_driver(const Scratch& scratch, Environment more = {});

/// Changes this process's environment while it lives.
class ScopedEnvironment {
 public:
  explicit ScopedEnvironment(const Environment& changes);
  ScopedEnvironment(const ScopedEnvironment&) = delete;
  ScopedEnvironment& operator=(const ScopedEnvironment&) = delete;
  ~ScopedEnvironment();

 private:
  Environment before_;
};

}  // namespace kiln::test
