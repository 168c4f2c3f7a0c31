#pragma once

#include <deque>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "support/fixture.hpp"
#include "support/process.hpp"

namespace kiln::test {

using nlohmann::json;

inline constexpr const char* family_source = "template <int N> __global__ void k() {}";

/// Takes about a second to compile, through all of NVRTC's stages.
inline constexpr const char* slow_source = R"(
template <int N> __device__ float chain(float x) { return sinf(chain<N - 1>(x)) + N; }
template <> __device__ float chain<0>(float x) { return x; }
__device__ float value;
template <int N> __global__ void slow() { value = chain<25>(value); })";

/// Takes NVRTC minutes and gigabytes.
inline constexpr const char* runaway_source = R"(
template <int N, class T> struct Pair {};
template <int N, class T> struct Tree { enum { size = Tree<N - 1, Pair<0, T>>::size + Tree<N - 1, Pair<1, T>>::size }; };
template <class T> struct Tree<0, T> { enum { size = 1 }; };
__global__ void runaway(int* out) { *out = Tree<30, int>::size; })";

/// For tests that run the kiln command and a host, in a directory and with a cache of their own.
class CommandTest : public testing::Test {
 protected:
  [[nodiscard]] Command command(const std::string& program, Words arguments,
                                Environment environment = {}) const {
    arguments.insert(arguments.begin(), built_program(program));
    environment.insert({{"KILN_CACHE_DIR", cache}, {"KILN_LOG", std::nullopt}});
    return {arguments, environment, scratch.path()};
  }

  Outcome kiln(Words arguments, Environment environment = {}) {
    return run(command("kiln", std::move(arguments), std::move(environment)));
  }

  /// A host that launches these kernels of the file `source` on the stand-in driver.
  [[nodiscard]] Command launcher(const std::string& source, Words kernels,
                                 Environment environment = {}) const {
    kernels.insert(kernels.begin(), source);
    return command("kiln_launcher", std::move(kernels), with_stand_in("90", std::move(environment)));
  }

  /// Starts them all, lets them go at one moment, and waits for them.
  std::vector<Outcome> run_together(const std::vector<Command>& commands) {
    fs::remove(scratch / "go");
    std::deque<Process> processes;
    for (Command one : commands) {
      one.environment["LAUNCHER_BARRIER"] = scratch / "go";
      processes.emplace_back(one);
    }
    for (const Process& process : processes) {
      EXPECT_TRUE(eventually([&] { return !process.so_far().out.empty(); }));
    }

    scratch.write("go", "");
    std::vector<Outcome> outcomes;
    for (Process& process : processes) {
      outcomes.push_back(process.wait());
    }
    return outcomes;
  }

  /// "k<first>" and so on.
  static Words kernels(int count, int first = 0, const std::string& name = "k") {
    Words names;
    for (int i = first; i < first + count; ++i) {
      names.emplace_back(name + '<' + std::to_string(i) + '>');
    }
    return names;
  }

  /// What a launcher did, or -1 if it failed.
  static int compiles(const Outcome& outcome) {
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.status == 0 ? std::stoi(outcome.out.substr(outcome.out.rfind(' '))) : -1;
  }

  /// Such as "1 0 0 0": compiled, cached, missing, failed.
  static std::string counts(const Outcome& outcome) {
    const json report = json::parse(outcome.out);
    return report["compiled"].dump() + ' ' + report["cached"].dump() + ' ' + report["missing"].dump() + ' ' +
           report["failed"].dump();
  }

  Scratch scratch;
  fs::path cache = scratch / "cache";
};

}  // namespace kiln::test
