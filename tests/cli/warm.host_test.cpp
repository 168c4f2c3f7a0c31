#include <algorithm>
#include <thread>

#ifndef _WIN32
#include <fcntl.h>
#include <unistd.h>
#endif

#include "core/format.hpp"
#include "cuda/library_names.hpp"
#include "support/command_test.hpp"
#include "support/nvrtc.hpp"

namespace kiln::test {
namespace {

using namespace std::chrono_literals;

class WarmCommandTest : public CommandTest {
 protected:
  WarmCommandTest() {
    scratch.write("k.cu", family_source);
    scratch.write("slow.cu", slow_source);
    scratch.write("runaway.cu", runaway_source);
  }

  /// Writes app.json with these programs, followed by so many kernels of k.cu.
  void list(int count, std::vector<json> programs = {}) {
    programs.push_back({{"source", "k.cu"}, {"kernels", kernels(count)}});
    scratch.write("app.json", json{{"programs", programs}}.dump());
  }

  [[nodiscard]] Command warm(Words more = {}, Environment environment = {}) const {
    more.insert(more.begin(), {"warm", "app.json", "--json", "--arch", "9.0"});
    return command("kiln", more, std::move(environment));
  }

  /// Its child that has loaded NVRTC, once there is one.
  static int busy_worker_of(const Process& parent) {
    int worker = 0;
    EXPECT_TRUE(eventually([&] {
      return std::ranges::any_of(children_of(parent.id()), [&](int child) {
        worker = child;
        return has_loaded(child, cuda::nvrtc_stem);
      });
    }));
    return worker;
  }

  const json runaway = {{"source", "runaway.cu"}};
};

TEST_F(WarmCommandTest, ACheckOfAllWithoutNvrtcMeansWhatItMeantWhenWarming) {
  scratch.write("app.json", R"({"programs": {"text": "__global__ void k() {}"}})");
  ASSERT_EQ(kiln({"warm", "app.json", "--arch", "all"}).status, 0);
  EXPECT_EQ(kiln({"warm", "app.json", "--arch", "all", "--check"}, {{"KILN_NVRTC", "none"}}).status, 0);
  EXPECT_EQ(kiln({"cache", "verify", "--cache-dir", "mistyped"}).status, 1);
}

TEST_F(WarmCommandTest, WarmsSeveralManifestsForSeveralGpusWithoutTheDriver) {
  list(2);
  scratch.write("sub/more.json", R"({"programs": [{"source": "..\k.cu", "kernels": ["k<1>", "k<2>"]}]})");
  const Outcome cold = run(warm({"sub/more.json", "--arch", "8.0"},
                                with_stand_in("90", {{"STAND_IN_FORBID_INIT", "1"}, {"LD_DEBUG", "files"}})));
  EXPECT_EQ(counts(cold), "6 0 0 0");
  EXPECT_TRUE(mentions(cold.err, {"[6/6] compiled sm_"}));
  EXPECT_FALSE(mentions(cold.err, {"libcuda"}) || mentions(cold.err, {"libnvrtc"}) ||
               mentions(cold.err, {"\r"}));
  EXPECT_EQ(compiles(run(launcher("k.cu", kernels(3), {{"KILN_NVRTC", "none"}}))), 0);
}

TEST_F(WarmCommandTest, CheckListsWhatIsMissingAndNeedsNoNvrtc) {
  list(1);
  ASSERT_EQ(run(warm()).status, 0);
  list(2);
  const auto before = files_in(cache);
  for (const Environment& environment :
       {Environment(), Environment{{"KILN_NVRTC", "none"}},
        Environment{
            {"KILN_NVRTC", "none"}, {"KILN_PREBUILT", cache}, {"KILN_CACHE_DIR", scratch / "none"}}}) {
    const Outcome outcome = run(warm({"--check"}, environment));
    EXPECT_EQ(outcome.status, 1);
    EXPECT_EQ(counts(outcome), "0 1 1 0");
    EXPECT_TRUE(mentions(json::parse(outcome.out)["lacking"].dump(), {"k.cu k<1>"}));
  }
  EXPECT_EQ(files_in(cache), before);
}

TEST_F(WarmCommandTest, CheckDoesNotTakePtxForACubin) {
  list(1);
  ASSERT_EQ(kiln({"warm", "app.json", "--arch", "compute_80"}).status, 0);
  EXPECT_EQ(counts(run(warm({"--check", "--arch", "compute_80"}, {{"KILN_NVRTC", "none"}}))), "0 1 1 0");
}

TEST_F(WarmCommandTest, FillsItsOwnCacheWhateverProductionsVariablesSay) {
  list(1);
  ASSERT_EQ(run(warm()).status, 0);
  EXPECT_EQ(
      counts(run(warm({"--cache-dir", "second"}, {{"KILN_PREBUILT", cache}, {"KILN_ON_MISS", "error"}}))),
      "1 0 0 0");
}

TEST_F(WarmCommandTest, RefusesABadManifestBeforeAnyWork) {
  list(1);
  scratch.write("bad.json", R"({"ops": [{"op": "rms_nrom"}]})");
  const Outcome outcome = run(warm({"bad.json"}));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(counts(outcome), "0 0 0 0");
  EXPECT_TRUE(mentions(outcome.err, {"bad.json:1: ops[0]", "'rms_norm'?"}));
  for (const char* const option :
       {"--timeout=0", "--timeout=nan", "--driver=new", "--driver=470.82", "--memory-limit=x", "8.0"}) {
    EXPECT_EQ(run(warm({option})).status, 2) << option;
  }
  EXPECT_FALSE(fs::exists(cache));
}

TEST_F(WarmCommandTest, RefusesWhatTheNamedDriverCouldNotLoad) {
  list(1);
  const cuda::Version nvrtc = installed_nvrtc().version;
  const Outcome too_old = run(warm({"--driver", "525.60.13", "--arch", "compute_80"}));
  EXPECT_NE(too_old.status, 0);
  EXPECT_TRUE(mentions(too_old.err, {"could", "load", "12.0"}));
  EXPECT_FALSE(fs::exists(cache));

  EXPECT_EQ(counts(run(warm({"--driver", nvrtc.text(), "--arch", "compute_80"}))), "2 0 0 0");
  EXPECT_TRUE(mentions(run(warm({"--check", "--driver", "550", "--arch", "12.0"})).err,
                       {"CUDA 12.4 could not load code for sm_120"}));
}

TEST_F(WarmCommandTest, ReportsAFailureAMissingSourceAndARunawayAndFinishesTheRest) {
  list(2, {{{"text", "oops"}}, {{"source", "absent.cu"}}, runaway});
  const Outcome outcome = run(warm({"--timeout", "8"}));  // a good compile can take 3 s under a sanitizer
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(counts(outcome), "2 0 0 3");
  EXPECT_TRUE(mentions(outcome.err, {"oops", "absent.cu: No such file", "runaway.cu for sm_90a timed out"}));
}

TEST_F(WarmCommandTest, StopsACompileAtItsMemoryLimit) {
  if (!can_limit_memory()) {
    GTEST_SKIP() << "this system does not enforce limits on memory";
  }
  list(1, {runaway});
  const Outcome outcome = run(warm({"--memory-limit", "700M", "--jobs", "1"}));
  EXPECT_EQ(counts(outcome), "1 0 0 1");
  EXPECT_TRUE(mentions(outcome.err, {"runaway.cu", "a limit of 667.6 MiB on memory"}));
}

TEST_F(WarmCommandTest, ReportsACrashAndFinishesTheRest) {
  list(2, {runaway});
  Process warming(warm({"--jobs", "1"}));
  const int worker = busy_worker_of(warming);
  ASSERT_GT(worker, 0);
  send(worker, Signal::crash);

  const Outcome outcome = warming.wait();
  EXPECT_EQ(counts(outcome), "2 0 0 1");
  EXPECT_TRUE(mentions(outcome.err, {"runaway.cu for sm_90a crashed", is_windows ? "0XC0000005" : "signal"}));
}

TEST_F(WarmCommandTest, LeavesNoWorkerBehindWhenItIsKilledOrInterrupted) {
  list(1, {runaway});
  for (const Signal signal : {Signal::kill, Signal::interrupt, Signal::terminate}) {
    Process warming(warm({"--jobs", "1"}));
    const int worker = busy_worker_of(warming);
    warming.signal(signal);
    EXPECT_EQ(warming.wait().status, status_after(signal));
    EXPECT_TRUE(eventually([&] { return !has_loaded(worker, cuda::nvrtc_stem); }));
  }
}

TEST_F(WarmCommandTest, CtrlCLeavesAValidCacheAndARerunResumes) {
  list(60);
  Process warming(warm({"--jobs", "2"}));
  ASSERT_TRUE(eventually([&] { return mentions(warming.so_far().err, {"[3/60]"}); }));
  warming.signal(Signal::interrupt);

  const Outcome interrupted = warming.wait();
  const std::size_t done = entries_in(cache).size();
  EXPECT_LT(done, 60);
  EXPECT_EQ(counts(interrupted), formatted("{} 0 {} 0", done, 60 - done));
  EXPECT_TRUE(mentions(interrupted.err, {"interrupted"}));
  EXPECT_EQ(kiln({"cache", "verify"}).status, 0);
  EXPECT_EQ(counts(run(warm())), formatted("{} {} 0 0", 60 - done, done));
}

TEST_F(WarmCommandTest, ProcessesWithOneManifestShareItsWork) {
  list(24);
  std::deque<Process> processes;
  while (processes.size() < 4) {
    processes.emplace_back(warm({"--jobs", "2"}));
  }
  int compiled = 0;
  for (Process& process : processes) {
    const Outcome outcome = process.wait();
    EXPECT_EQ(outcome.status, 0);
    compiled += json::parse(outcome.out)["compiled"].get<int>();
  }
  EXPECT_EQ(compiled, 24);
}

TEST_F(WarmCommandTest, FailsIfTheCacheIsTooSmallOrOff) {
  list(8);
  const Outcome small = run(warm({}, {{"KILN_CACHE_MAX_SIZE", "20K"}}));
  EXPECT_EQ(small.status, 1);
  EXPECT_EQ(json::parse(small.out)["compiled"], entries_in(cache).size());
  EXPECT_TRUE(mentions(small.err, {"raise KILN_CACHE_MAX_SIZE"}));
  EXPECT_TRUE(mentions(run(warm({}, {{"KILN_CACHE_MAX_SIZE", "0"}})).err, {"no cache to fill"}));
}

#ifndef _WIN32  // they need a shell and its devices

TEST_F(WarmCommandTest, ReadsAManifestFromAPipe) {
  list(1);
  const Outcome outcome =
      run({{"sh", "-c", R"(cat app.json | "$0" warm /dev/stdin --arch 9.0 --check --json)",
            built_program("kiln")},
           {{"KILN_CACHE_DIR", cache}},
           scratch.path()});
  EXPECT_EQ(counts(outcome), "0 0 1 0");
}

TEST_F(WarmCommandTest, DrawsABarOnATerminal) {
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK);
  ASSERT_TRUE(terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0);
  list(2);
  Command on_terminal = warm({}, {{"TERM", "xterm"}});
  on_terminal.arguments.insert(on_terminal.arguments.begin(),
                               {"sh", "-c", R"("$@" 2>"$0")", ptsname(terminal)});
  EXPECT_EQ(counts(run(on_terminal)), "2 0 0 0");

  std::string shown(4096, '\0');
  shown.resize(std::max<ssize_t>(::read(terminal, shown.data(), shown.size()), 0));
  close(terminal);
  EXPECT_TRUE(mentions(shown, {"\r\x1b[K[############............] 1/2 compiled sm_90a"}));
  EXPECT_TRUE(shown.ends_with("\r\x1b[K") && !mentions(shown, {"\n"}));
}

#endif

}  // namespace
}  // namespace kiln::test
