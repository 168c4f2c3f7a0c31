#include "support/process.hpp"

#include <thread>

#include "core/text.hpp"
#include "cuda/library_names.hpp"
#include "platform/environment.hpp"
#include "support/spawn.hpp"

namespace kiln::test {
namespace {

void apply(const Environment& changes) {
  for (const auto& [name, value] : changes) {
    set_variable(name, value);
  }
}

}  // namespace

Process::Process(const Command& command) {
  output_.write("in", command.input);
  Spawned spawned = spawn(command, output_);
  id_ = spawned.id;
  poll_ = std::move(spawned.poll);
}

Process::~Process() {
  if (id_ != 0) {
    signal(Signal::kill);
    wait();
  }
}

void Process::signal(Signal signal) const {
  if (id_ != 0) {
    send(id_, signal);
  }
}

Outcome Process::so_far() const {
  // Windows's C library ends a host's lines in two characters.
  const auto printed = [&](const char* stream) { return replace_all(read(output_ / stream), "\r\n", "\n"); };
  return {-1, printed("out"), printed("err")};
}

Outcome Process::wait() {
  std::optional<int> status;
  if (eventually([&] { return (status = poll_()).has_value(); })) {
    id_ = 0;
  }
  Outcome outcome = so_far();
  outcome.status = status.value_or(-1);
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
  more.emplace("KILN_CUBLASLT", stand_in_file());
  return with_libraries_from(built("stand_in"), std::move(more));
}

Environment without_driver(const Scratch& scratch, Environment more) {
  return with_libraries_from(scratch.write(fs::path("no-driver") / cuda::driver_file, "").parent_path(),
                             std::move(more));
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
