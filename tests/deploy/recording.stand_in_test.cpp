// What a process records must warm all that it, and any other batch on any other GPU, will ask for.
#include <array>

#include <kiln/ops/loss.hpp>
#include <kiln/ops/norm.hpp>
#include <kiln/ops/rope.hpp>
#include <kiln/ops/softmax.hpp>

#include "cuda/toolkit_search.hpp"
#include "runtime/access.hpp"
#include "support/nvrtc.hpp"
#include "support/process.hpp"
#include "support/stand_in.hpp"

namespace kiln::test {
namespace {

class RecordingTest : public StandInTest {
 protected:
  RuntimeOptions recording() {
    RuntimeOptions recorded = options();
    recorded.record = manifest;
    return recorded;
  }

  /// Warms another directory from the manifest, and returns the options that may use nothing else.
  RuntimeOptions in_production(const std::string& arch) {
    Runtime builder({.cache_dir = scratch / "warm", .record = ""});
    const WarmReport report = warm(builder, Manifest::file(manifest), {.arch = arch});
    EXPECT_TRUE(report.complete()) << report.results.at(0).error;

    RuntimeOptions locked = options();
    locked.cache_max_size = 0;
    locked.prebuilt = {scratch / "warm"};
    locked.on_miss = OnMiss::error;
    locked.nvrtc = "none";
    return locked;
  }

  fs::path manifest = scratch / "deploy/app.json";
};

/// The stand-in follows no pointer.
void train(Runtime& runtime, std::int64_t rows, std::uintptr_t offset) {
  std::uintptr_t region = 0;
  const auto place = [&](DType dtype, const Dims& shape) {
    return Tensor(reinterpret_cast<void*>((++region << 40U) + offset * size_of(dtype)), dtype, shape);
  };
  const Tensor x = place(DType::bf16, {rows, 64});
  const Tensor labels = place(DType::i64, {rows});
  const Tensor rstd = place(DType::f32, {rows});
  const Tensor weight = place(DType::f32, {64});

  ops::rms_norm(runtime, {.x = x, .weight = weight, .y = x, .rstd = rstd});
  ops::rms_norm_backward(runtime, {.dy = place(DType::bf16, {rows, 64}),
                                   .weight = weight,
                                   .y = x,
                                   .rstd = rstd,
                                   .dx = x,
                                   .dweight = place(DType::f32, {64})});
  ops::cross_entropy(runtime, {.logits = x, .labels = labels, .loss = rstd});
  ops::rope(runtime, {.x = place(DType::f16, {rows, 1, 2, 32}),
                      .y = place(DType::f16, {rows, 1, 2, 32}),
                      .angles = place(DType::f32, {rows, 16})});
}

TEST_F(RecordingTest, OfOperationsServesOtherBatchesAlignmentsAndGpus) {
  for (int run = 0; run < 2; ++run) {  // the second has only cache hits
    fs::remove(manifest);
    Runtime host(recording());
    train(host, 8, 0);
    train(host, 8, 0);
    EXPECT_EQ(read(manifest), R"({
  "version": 1,
  "ops": [
    {"op": "cross_entropy", "dtype": "bf16", "cols": 64},
    {"op": "rms_norm", "dtype": "bf16", "cols": 64, "weight_dtype": "f32"},
    {"op": "rms_norm_backward", "dtype": "bf16", "cols": 64, "weight_dtype": "f32", "from_output": true},
    {"op": "rope", "dtype": "f16", "features": 32, "rotated": 16}
  ]
}
)");
  }

  machine.gpus = {80, 120};
  Runtime production(in_production("8.0;12.0"));
  for (const int device : {0, 1}) {
    const detail::ContextScope scope(detail::Access::state(production)->gpus(), StreamRef::legacy(device));
    for (const std::int64_t rows : {1, 300, 70'000}) {
      train(production, rows, 0);
      train(production, rows, 1);
    }
  }
  EXPECT_EQ(production.counters().compiles, 0);
}

TEST_F(RecordingTest, TellsApartProblemsThatShareAKernel) {
  Runtime host(recording());
  for (const std::int64_t cols : {40000, 48000}) {
    const auto at = [](std::uintptr_t region) { return reinterpret_cast<void*>(region << 40U); };
    ops::cross_entropy(host,
                       {{at(1), DType::f32, {2, cols}}, {at(2), DType::i64, {2}}, {at(3), DType::f32, {2}}});
  }
  EXPECT_EQ(host.counters().compiles, 1);
  EXPECT_TRUE(mentions(read(manifest), {"\"cols\": 40000", "\"cols\": 48000"}));
}

TEST_F(RecordingTest, OfTheExampleServiceIsWarmedWholeByTheCommand) {
  run({.arguments = {built_program("service")},
       .environment = with_stand_in("90", {{"KILN_CACHE_DIR", cache}, {"KILN_RECORD", scratch / "app.json"}}),
       .input = "8\n"});
  ASSERT_TRUE(mentions(read(scratch / "app.json"), {"silu.cu", "\"files\""}));
  const Outcome warmed =
      run({{built_program("kiln"), "warm", scratch / "app.json", "--arch", "9.0", "--cache-dir", cache}});
  EXPECT_EQ(warmed.status, 0) << warmed.err;
}

TEST_F(RecordingTest, LeavesOutACallWithoutColumns) {
  Runtime host(recording());
  DeviceBuffer<float> scalars(host, std::vector{1.0F, 1.0F});
  ops::focal_loss(host, {.logits = {nullptr, DType::f32, {0, 0}},
                         .labels = {nullptr, DType::i64, {0}},
                         .count = {scalars.data(), {1}},
                         .loss = {scalars.data() + 1, {1}}});
  EXPECT_EQ(scalars.to_vector(), (std::vector{1.0F, 0.0F}));
  EXPECT_FALSE(fs::exists(manifest));
}

TEST_F(RecordingTest, OfProgramsReplaysHeadersInMemoryAndLinks) {
  if (!cuda::find_linker(installed_nvrtc())) {
    GTEST_SKIP() << "this NVRTC has no nvJitLink";
  }
  static constexpr std::array<EmbeddedFile, 2> folder = {{
      {"k.cu", "#include <calls.h>\n#include <on_disk.h>\n__global__ void k() { one(); two(); }"},
      {"inner/calls.h", "#include <given.h>"},
  }};
  scratch.write("include/on_disk.h", "__device__ void two();");
  const fs::path file = scratch.write("src/one.cu", "#include <given.h>\n__device__ void one() {}");

  const auto launch_all = [&](Runtime& host) {
    for (const bool lto : {true, false}) {
      const ProgramOptions given{.include_dirs = {"inner", scratch / "include"},
                                 .headers = {{"given.h", "__device__ void one();"}},
                                 .link = {Source::file(file), Source::text("__device__ void two() {}")},
                                 .lto = lto};
      host.program(Source::embedded(folder, "k.cu"), given).kernel("k").launch({});
    }
  };
  Runtime host(recording());
  launch_all(host);
  EXPECT_TRUE(mentions(
      read(manifest),
      {R"("link": [{"source": "../src/one.cu"}, {"source": "source.cu", "text")", R"("lto": false)"}));

  Runtime production(in_production("9.0"));
  launch_all(production);
  EXPECT_EQ(machine.launches, 4);
}

TEST_F(RecordingTest, OfProgramsReplaysFilesTextsAndEmbeddedFolders) {
  static constexpr std::array<EmbeddedFile, 4> folder = {{
      {"a/k.cu", "#include \"n.h\"\n#if __has_include(\"flag.h\")\n__global__ void k() {}\n#endif"},
      {"a/n.h", "// caf\xE9"},
      {"flag.h", ""},
      {"unused.h", ""},
  }};
  scratch.write("include/n.h", "#define M N");
  scratch.write("src/k.cu",
                "#include <n.h>\ntemplate <int = M> __global__ void t() {}\n__global__ void plain() {}");

  const auto launch_all = [&](Runtime& host) {
    const ProgramOptions given{{{"N", "3"}}, {scratch / "include"}, {"--use_fast_math"}, {"t<1>", "t<2>"}};
    const Program file = host.program(Source::file(scratch / "src/k.cu"), given);
    for (const char* const name : {"t<2>", "t< 7 >", "plain"}) {
      file.kernel<void()>(name).launch({});
    }
    host.program(Source::text("#include <n.h>\r\n__global__ void k() {}", "dir\\mine.cu"), given)
        .kernel<void()>("k")
        .launch({});
    host.program(Source::embedded(folder, "a/k.cu")).kernel<void()>("k").launch({});
    EXPECT_THROW(file.kernel<void()>("misspelt").load(), Error);
  };

  Runtime host(recording());
  launch_all(host);
  EXPECT_TRUE(mentions(read(manifest), {R"("source": "../src/k.cu", "kernels": ["plain", "t<2>", "t<7>"])",
                                        R"("include_dirs": ["../include"])"}));
  EXPECT_FALSE(mentions(read(manifest), {"unused.h"}));

  Runtime production(in_production("9.0"));
  launch_all(production);
  EXPECT_EQ(production.counters().disk_hits, 5);
}

TEST_F(RecordingTest, TakesAMissThatWasRefused) {
  RuntimeOptions refusing = recording();
  refusing.on_miss = OnMiss::error;
  Runtime host(refusing);
  EXPECT_THROW(fill_of(host).load(), Error);
  EXPECT_TRUE(mentions(read(manifest), {R"("kernels": ["fill"])"}));
}

TEST_F(RecordingTest, KeepsWhatWasWrittenByHandAndWritesNothingForWhatIsThere) {
  scratch.write("deploy/app.json",
                "// Mine.\n{\"ops\": [{\"op\": \"from_a_later_kiln\", \"cols\": [1, 2]},]}");
  fs::permissions(manifest, fs::perms::owner_read | fs::perms::owner_write);
  const fs::perms before = fs::status(manifest).permissions();
  Runtime first(recording());
  fill_of(first).load();
  EXPECT_EQ(fs::status(manifest).permissions(), before);
  EXPECT_TRUE(
      mentions(read(manifest), {"// Mine.", R"({"op": "from_a_later_kiln", "cols": [1, 2]})", "fill"}));
  EXPECT_EQ(files_in(scratch / "deploy").size(), 1);

  const auto written = fs::last_write_time(manifest) - std::chrono::hours(1);
  fs::last_write_time(manifest, written);
  Runtime second(recording());
  fill_of(second).load();
  EXPECT_EQ(fs::last_write_time(manifest), written);
}

TEST_F(RecordingTest, LeavesABrokenManifestAloneAndLosesNothing) {
  scratch.write("deploy/app.json", "{\"ops\": [ oops");
  Runtime host(recording());
  fill_of(host).load();
  saxpy_of(host).load();
  EXPECT_EQ(read(manifest), "{\"ops\": [ oops");
  ASSERT_EQ(warnings.size(), 1);
  EXPECT_TRUE(mentions(warnings[0], {"KILN_RECORD", "app.json:1"}));

  Runtime second(recording());
  fill_of(second).load();
  EXPECT_EQ(files_in(scratch / "deploy").size(), 1 + 2);

  scratch.write("deploy/app.json", "{}");
  EXPECT_EQ(warm(runtime, Manifest::file(manifest), {.arch = "9.0"}).count(WarmOutcome::cached), 2);
}

TEST_F(RecordingTest, ThatCannotWriteWarnsAndFailsNoLaunch) {
  for (const fs::path& path : {scratch.write("file", "") / "app.json", scratch.path()}) {
    manifest = path;
    warnings.clear();
    Runtime host(recording());
    fill_of(host).launch({}, nullptr, 0);
    saxpy_of(host).load();
    EXPECT_EQ(warnings.size(), 1);
  }
}

}  // namespace
}  // namespace kiln::test
