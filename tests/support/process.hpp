#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "platform/paths.hpp"
#include "support/files.hpp"
#include "support/system.hpp"

namespace kiln::test {

/// A text that may be given as a path, which converts to a string by itself only on POSIX.
struct Word : std::string {
  Word(const char* text) : std::string(text) {}
  Word(std::string text) : std::string(std::move(text)) {}
  Word(const fs::path& path) : std::string(text_of(path)) {}
};

using Words = std::vector<Word>;

/// Changes to the environment. A variable without a value is removed.
using Environment = std::map<std::string, std::optional<Word>>;

struct Command {
  Words arguments;  ///< the program first
  Environment environment = {};
  fs::path directory = {};
  std::string input = {};
};

struct Outcome {
  int status;  ///< see status_after, if a signal ended the process
  std::string out;
  std::string err;
};

/// A running program. It is killed along with this object.
class Process {
 public:
  explicit Process(const Command& command);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  [[nodiscard]] int id() const { return id_; }
  void signal(Signal signal) const;

  /// What it has printed.
  [[nodiscard]] Outcome so_far() const;

  /// One that hangs is killed.
  Outcome wait();

 private:
  Scratch output_;
  int id_ = 0;
  std::function<std::optional<int>()> poll_;
};

inline Outcome run(const Command& command) {
  return Process(command).wait();
}

/// Whether `holds` came true before the time for a hang was up.
bool eventually(const std::function<bool()>& holds);

/// On POSIX, makes the file system misbehave below a directory, as tests/stand_in/faults.cpp describes.
Environment with_faults(const fs::path& below, const std::string& faults, Environment more = {});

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
