#include <kiln/ops/norm.hpp>

#include "support/command_test.hpp"
#include "support/latch.hpp"
#include "support/stand_in.hpp"

namespace kiln::test {
namespace {

using namespace std::chrono_literals;

class PreloadTest : public StandInTest {
 protected:
  /// Of k<0> and so on.
  static Manifest family(int count) {
    json kernels = json::array();
    for (int i = 0; i < count; ++i) {
      kernels.push_back("k<" + std::to_string(i) + '>');
    }
    return Manifest::text(json{{"programs", {{{"text", family_source}, {"kernels", kernels}}}}}.dump());
  }

  static void launch(Runtime& host, int index, StreamRef stream = {}) {
    host.program(Source::text(family_source))
        .kernel<void()>("k<" + std::to_string(index) + '>')
        .launch({.stream = stream});
  }

  /// An observer that holds the preload up at its first result.
  auto stall() {
    return [this, is_first = true](const PreloadResult&, const PreloadProgress&) mutable {
      if (std::exchange(is_first, false)) {
        stalled.count_down();
        released.wait();
      }
    };
  }

  RuntimeOptions with_one_job() {
    RuntimeOptions one = options();
    one.compile_jobs = 1;
    return one;
  }

  Latch stalled{1};
  Latch released{1};
};

TEST_F(PreloadTest, LeavesAFirstLaunchNothingToLoadOnTheNamedDevicesAndTouchesNoOther) {
  machine.gpus = {90, 80, 90, 90};
  Manifest manifest = family(2);
  manifest.merge(
      Manifest::text(R"({"ops": [{"op": "rms_norm", "dtype": "f32", "cols": 64, "weight": false}]})"));
  std::vector<std::size_t> steps;
  const Preload loading =
      preload(runtime, manifest,
              {.devices = {0, 1, 3}, .on_progress = [&](const PreloadResult&, const PreloadProgress& it) {
                 steps.push_back(100 * it.total + it.done);
               }});
  loading.wait();
  EXPECT_EQ(steps, (std::vector<std::size_t>{801, 802, 803, 804, 805, 806, 807, 808}));
  EXPECT_EQ(machine.primary_references, 3);
  EXPECT_EQ(machine.functions, 3 * 4);

  const RuntimeCounters before = runtime.counters();
  for (const int device : {0, 1, 3}) {
    launch(runtime, 1, StreamRef::legacy(device));
    const Tensor x(reinterpret_cast<float*>(260), {5, 64});
    ops::rms_norm(runtime, {.x = x, .y = x}, StreamRef::legacy(device));
  }
  const RuntimeCounters after = runtime.counters();
  EXPECT_EQ(machine.functions, 3 * 4);
  EXPECT_EQ(machine.attribute_changes, 3 * 4);
  EXPECT_EQ(after.memory_hits, before.memory_hits + 6);
  EXPECT_TRUE(after.compiles == 8 && after.disk_time == before.disk_time &&
              after.load_time == before.load_time);
  EXPECT_TRUE(after.compile_time > after.disk_time && after.disk_time > 0s && after.load_time > 0s);
}

TEST_F(PreloadTest, TakesAContextAndThenNeedsNoPrimaryOne) {
  CUcontext context = stand_in::create_context(0);
  preload(runtime, family(1), {.contexts = {context}}).wait();
  EXPECT_EQ(machine.primary_references, 0);
  EXPECT_EQ(current_context(), nullptr);

  cuCtxPushCurrent(context);
  launch(runtime, 0);
  cuCtxPopCurrent(&context);
  EXPECT_EQ(machine.functions, 1);
}

TEST_F(PreloadTest, LoadsWhatIsCachedFirstAndALaunchDoesNotQueueBehindIt) {
  Runtime earlier(options());
  launch(earlier, 2);

  Runtime host(with_one_job());
  const Preload loading = preload(host, family(4), {.on_progress = stall()});
  stalled.wait();
  EXPECT_EQ(host.counters().disk_hits, 1);
  EXPECT_EQ(host.counters().compiles, 0);
  EXPECT_FALSE(loading.wait_for(1ms));

  launch(host, 3);
  released.count_down();
  loading.wait();
  EXPECT_EQ(host.counters().compiles, 3);
}

TEST_F(PreloadTest, ReportsEachFailureAndDoesTheRest) {
  Manifest manifest =
      Manifest::text(R"({"programs": [{"text": "oops"}, {"source": "absent.cu"}]})", scratch / "app.json");
  manifest.merge(family(1));
  const Preload loading = preload(runtime, manifest, {.devices = {5, 0}});
  EXPECT_TRUE(fails([&] { loading.wait(); }, ErrorCode::no_device, {"no GPU 5"}));

  const PreloadProgress progress = loading.progress();
  EXPECT_TRUE(progress.is_finished && progress.done == 4 && progress.total == 4 && progress.failed == 3);
  EXPECT_TRUE(mentions(loading.failures().at(1).error, {"absent.cu"}));
  EXPECT_TRUE(mentions(loading.failures().at(2).error, {"oops"}));
  EXPECT_EQ(warnings.size(), 3);
  EXPECT_EQ(machine.functions, 1);
}

TEST_F(PreloadTest, ObeysOnMissAndRecordsNothing) {
  RuntimeOptions refusing = options();
  refusing.on_miss = OnMiss::error;
  refusing.record = scratch / "app.json";
  Runtime host(refusing);
  EXPECT_TRUE(fails([&] { preload(host, family(1)).wait(); }, ErrorCode::cache_miss, {"k<0>", "kiln warm"}));
  EXPECT_FALSE(fs::exists(scratch / "app.json"));
}

TEST_F(PreloadTest, GoesOnWhenDroppedButCallsItsObserverNoMore) {
  std::atomic<int> calls = 0;
  preload(runtime, family(3),
          {.on_progress = [&](const PreloadResult&, const PreloadProgress&) { ++calls; }});
  const int when_dropped = calls;
  EXPECT_TRUE(eventually([&] { return machine.functions == 3; }));
  EXPECT_EQ(calls, when_dropped);
}

TEST_F(PreloadTest, EndsWhenCancelled) {
  Runtime host(with_one_job());
  const Preload loading = preload(host, family(50), {.on_progress = stall()});
  stalled.wait();
  loading.cancel();
  released.count_down();
  EXPECT_TRUE(fails([&] { loading.wait(); }, ErrorCode::shut_down, {"cancelled"}));
  EXPECT_EQ(loading.progress().done, 1);
}

TEST_F(PreloadTest, EndsWithItsRuntime) {
  std::optional<Runtime> host(std::in_place, with_one_job());
  const Preload loading = preload(*host, family(500));
  EXPECT_TRUE(eventually([&] { return loading.progress().done > 0; }));
  host.reset();
  EXPECT_TRUE(loading.progress().is_finished);
  EXPECT_LT(loading.progress().done, 500);
  EXPECT_EQ(machine.libraries, 0);
  EXPECT_EQ(machine.primary_references, 0);
}

TEST_F(PreloadTest, CompilesInWorkersForAHostThatAsksForIsolation) {
  RuntimeOptions isolated = options();
  isolated.isolation = Isolation{.time_limit = 2s};
  if (is_windows) {
    isolated.isolation->worker = built_program("kiln");  // there, these tests do not lie beside it
  }
  Runtime host(isolated);
  Manifest manifest = Manifest::text(json{{"programs", {{{"text", runaway_source}}}}}.dump());
  manifest.merge(family(1));
  EXPECT_TRUE(
      fails([&] { preload(host, manifest).wait(); }, ErrorCode::compile_aborted, {"time limit of 2 s"}));
  EXPECT_EQ(machine.functions, 1);

  try {
    host.program(Source::text("\n\noops", "bad.cu")).kernel<void()>("k").load();
    ADD_FAILURE();
  } catch (const CompileError& error) {
    EXPECT_TRUE(error.file() == "bad.cu" && error.line() == 3 && mentions(error.log(), {"oops"}))
        << error.what();
  }

  isolated.isolation->worker = scratch / "absent";
  Runtime without_worker(isolated);
  EXPECT_TRUE(
      fails([&] { launch(without_worker, 7); }, ErrorCode::system_failed, {"cannot start", "absent"}));
}

}  // namespace
}  // namespace kiln::test
