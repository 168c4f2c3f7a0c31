// A host that launches kernels without parameters, and then says how it got them.
// Usage: kiln_launcher SOURCE KERNEL...
//
// With LAUNCHER_BARRIER, it says "ready" and waits for that file to exist. LAUNCHER_LOCK_WAIT is in seconds.
// LAUNCHER_FLAG is a flag for the compile, with which it also waits for each kernel.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <thread>

#include <kiln/kiln.hpp>

int main(int argc, char** argv) try {
  kiln::RuntimeOptions options;
  if (const char* const seconds = std::getenv("LAUNCHER_LOCK_WAIT")) {
    options.lock_wait = std::chrono::duration<double>(std::stod(seconds));
  }
  kiln::Runtime runtime(options);
  const char* const flag = std::getenv("LAUNCHER_FLAG");
  const kiln::Program program = runtime.program(
      kiln::Source::file(argv[1]),
      {.flags = flag != nullptr ? std::vector<std::string>{flag} : std::vector<std::string>()});

  if (const char* const barrier = std::getenv("LAUNCHER_BARRIER")) {
    std::puts("ready");
    std::fflush(stdout);
    while (!std::filesystem::exists(barrier)) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  for (int i = 2; i < argc; ++i) {
    program.kernel<void()>(argv[i]).launch({});
    if (flag != nullptr) {
      runtime.synchronize();
    }
    std::printf("launched %s\n", argv[i]);
    std::fflush(stdout);
  }
  std::printf("compiles: %d\n", static_cast<int>(runtime.counters().compiles));
  if (std::getenv("KILN_REMOTE") != nullptr) {
    std::printf("seconds for the remote: %.4f\n", runtime.counters().remote_time.count());
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
