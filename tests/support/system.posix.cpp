#include "support/system.hpp"

#include <array>
#include <csignal>
#include <cstdlib>
#include <fstream>

#include <unistd.h>

#include "core/format.hpp"
#include "core/text.hpp"
#include "platform/files.hpp"
#include "support/files.hpp"

namespace kiln::test {
namespace {

int number_of(Signal signal) {
  return std::array{SIGKILL, SIGINT, SIGTERM, SIGBUS, SIGSTOP, SIGCONT}.at(static_cast<std::size_t>(signal));
}

}  // namespace

void send(int process, Signal signal) {
  kill(process, number_of(signal));
}

int status_after(Signal signal) {
  return 128 + number_of(signal);
}

std::vector<int> children_of(int process) {
  std::vector<int> children;
  for (const std::string& id : platform::list_directory("/proc", "")) {
    if (parse_integer(id) && contains(read("/proc/" + id + "/status"), formatted("PPid:\t{}\n", process))) {
      children.push_back(std::stoi(id));
    }
  }
  return children;
}

bool has_loaded(int process, std::string_view library) {
  return contains(read(formatted("/proc/{}/maps", process)), formatted("/{}", library));
}

bool can_limit_memory() {
  return true;
}

std::int64_t resident_bytes() {
  std::int64_t total = 0;
  std::int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> total >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

void set_variable(const std::string& name, const std::optional<std::string>& value) {
  if (value) {
    setenv(name.c_str(), value->c_str(), 1);
  } else {
    unsetenv(name.c_str());
  }
}

}  // namespace kiln::test
