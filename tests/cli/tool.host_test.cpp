#include <future>

#include "core/format.hpp"
#include "support/command_test.hpp"
#include "support/nvrtc.hpp"

namespace kiln::test {
namespace {

class ToolTest : public CommandTest {
 protected:
  fs::path saxpy = scratch.write("saxpy.cu", saxpy_source);
};

TEST_F(ToolTest, CompileShowsEachKernelAndThenHits) {
  const Outcome cold = kiln({"compile", "saxpy.cu", "--arch", "9.0"});
  EXPECT_EQ(cold.status, 0);
  EXPECT_TRUE(mentions(cold.out, {"fill(int*, int)", "sm_90a:", "registers", "0 bytes shared",
                                  "0 bytes spilled", "1 compiled"}));

  const Outcome both = kiln(
      {"compile", "--kernel", "fill", "--kernel", "saxpy<float>", "saxpy.cu", "--arch", "9.0", "--json"});
  EXPECT_EQ(counts(both), "1 1 0 0");
  const json kernels = json::parse(both.out)["kernels"];
  ASSERT_EQ(kernels.size(), 2);
  EXPECT_EQ(kernels[0]["name"], "fill");
  EXPECT_EQ(kernels[1]["name"], "saxpy<float>");
  EXPECT_GT(kernels[1]["registers"], 0);
}

TEST_F(ToolTest, CompileTakesDefinesAndIncludesAndWritesTheBinary) {
  scratch.write("inc/value.h", "#define VALUE (BASE + ONE)");
  scratch.write("k.cu", "#include <value.h>\n__global__ void k(int* out) { *out = VALUE; }");
  const Words command = {"compile", "-DBASE=7000", "-D",  "ONE", "-I", "inc",
                         "k.cu",    "--arch",      "9.0", "-o",  "out"};
  EXPECT_EQ(kiln(command).status, 0);
  EXPECT_TRUE(read(scratch / "out").starts_with("\177ELF"));

  Words as_ptx = command;
  as_ptx.emplace_back("--ptx");
  EXPECT_EQ(kiln(as_ptx).status, 0);
  EXPECT_TRUE(mentions(read(scratch / "out"), {".target sm_90a", "7001"}));
}

TEST_F(ToolTest, CompileDefaultsToTheGpusPresent) {
  EXPECT_EQ(counts(kiln({"compile", "saxpy.cu", "--json"}, with_stand_in("90,80,90"))), "2 0 0 0");
  EXPECT_EQ(counts(kiln({"compile", "saxpy.cu", "--json", "--arch", "sm_80", "--arch", "9.0a;90"})),
            "0 2 0 0");
}

TEST_F(ToolTest, NamedArchitecturesNeverStartTheDriver) {
  const Outcome outcome = kiln({"compile", "saxpy.cu", "--arch", "8.6+PTX", "--json"},
                               with_stand_in("90", {{"STAND_IN_FORBID_INIT", "1"}}));
  EXPECT_EQ(outcome.err, "");
  EXPECT_EQ(counts(outcome), "2 0 0 0");
}

TEST_F(ToolTest, BadInputNamesTheCauseAndLeavesTheCacheAsItWas) {
  ASSERT_EQ(kiln({"compile", "saxpy.cu", "--arch", "8.0"}).status, 0);
  const auto before = files_in(cache);
  scratch.write("broken.cu", "\n__global__ void k() { oops }");
  scratch.write("empty.cu", "");
  scratch.write("outer.cu", "#include \"saxpy.cu\"");

  const auto refuses = [&](int status, Words arguments, std::initializer_list<std::string_view> parts,
                           const Environment& environment = {}) {
    const Outcome outcome = kiln(std::move(arguments), environment);
    EXPECT_EQ(outcome.status, status) << outcome.err;
    EXPECT_TRUE(mentions(outcome.err, parts));
  };
  refuses(1, {"compile", "broken.cu", "--arch", "9.0"}, {"broken.cu(2)", "oops"});
  refuses(1, {"compile", "absent.cu", "--arch", "9.0"}, {"absent.cu", "No such file"});
  refuses(1, {"compile", "empty.cu", "--arch", "9.0"}, {"is empty"});
  refuses(1, {"compile", "saxpy.cu", "--arch", "9.0", "--kernel", "fil"}, {"'fil'", "fill, saxpy<...>"});
  refuses(1, {"compile", "saxpy.cu", "--arch", "9.0"}, {"NVRTC was not found"}, {{"KILN_NVRTC", "none"}});
  refuses(1, {"compile", "saxpy.cu"}, {"driver was not found", "--arch"}, without_driver(scratch));
  refuses(1, {"warm"}, {"no GPU", "--arch"}, with_stand_in(""));
  refuses(2, {"warm", "--arch", "9.0;hopper"}, {"'hopper'"});
  refuses(2, {"warm", "--arch", "9.0;sm_99"}, {"sm_99", "sm_75, sm_80"});
  refuses(2, {"warm", "--arch", "sm_90f"}, {"no target sm_90f"});
  refuses(2, {"warm", "--jobs", "0"}, {"--jobs"});
  refuses(2, {"compile", "saxpy.cu", "--arch", "8.6,9.0", "-o", "out"}, {"one binary", "makes 2"});
  refuses(2, {"compile", "saxpy.cu", "--arch", "9.0", "-o", "./saxpy.cu"}, {"overwrite the source"});
  refuses(2, {"compile", "outer.cu", "--arch", "9.0", "-o", "saxpy.cu"}, {"or a header"});
  refuses(2, {"compile", "saxpy.cu", "--arch", "9.0", "-o", "absent/out"}, {"no directory"});
  refuses(2, {"compile"}, {"FILE"});
  refuses(2, {"bake"}, {"bake"});
  refuses(2, {}, {"doctor"});

  EXPECT_EQ(counts(kiln({"compile", "absent.cu", "--arch", "9.0", "--json"})), "0 0 0 0");

  EXPECT_EQ(files_in(cache), before);
  EXPECT_EQ(read(saxpy), saxpy_source);
}

TEST_F(ToolTest, WarmingFailsIfTheCacheCannotBeWritten) {
  const Outcome outcome =
      kiln({"compile", "saxpy.cu", "--arch", "9.0", "--json", "--cache-dir", "saxpy.cu/cache"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(counts(outcome), "0 0 0 1");
  EXPECT_TRUE(mentions(outcome.err, {text_of("saxpy.cu/cache"), "Not a directory"}));
}

TEST_F(ToolTest, WarmFillsTheBuiltInSetOnceAndCheckProvesIt) {
  const Outcome unwarmed = kiln({"warm", "--arch", "9.0", "--json", "--check"});
  const std::string total = json::parse(unwarmed.out)["missing"].dump();
  EXPECT_EQ(unwarmed.status, 1);
  EXPECT_FALSE(fs::exists(cache));

  const Outcome cold = kiln({"warm", "--arch", "9.0", "--json"});
  EXPECT_EQ(counts(cold), total + " 0 0 0");
  EXPECT_TRUE(mentions(cold.err, {"compiled sm_90a rms_norm dtype=bf16 cols=4096"}));
  EXPECT_EQ(std::to_string(entries_in(cache).size()), total);

  EXPECT_EQ(counts(kiln({"warm", "--json"}, with_stand_in("90"))), "0 " + total + " 0 0");
  EXPECT_EQ(kiln({"warm", "--arch", "sm_90", "--check"}).status, 0);
}

TEST_F(ToolTest, ACacheStillHitsAfterEverythingHasMoved) {
  const fs::path tool = "bin" / built_program("kiln").filename();
  const auto compile_in = [&](const std::string& root) {
    return run({{scratch / root / tool, "compile", scratch / root / "src/k.cu", "-I", scratch / root / "inc",
                 "--cache-dir", scratch / root / "cache", "--arch", "9.0", "--json"},
                {{"KILN_NVRTC", scratch / root / "lib"}},
                scratch / root});
  };
  scratch.write("old/inc/h.h", "namespace { __device__ int counter; }");
  scratch.write("old/src/k.cu", "#include <h.h>\n__global__ void k() { assert(++counter); }");
  install_other_build(scratch / "old/lib");
  fs::create_directory(scratch / "old/bin");
  fs::copy_file(built_program("kiln"), scratch / "old" / tool);
  ASSERT_EQ(counts(compile_in("old")), "1 0 0 0");
  const auto before = entries_in(scratch / "old/cache");

  fs::rename(scratch / "old", scratch / "new");
  EXPECT_EQ(counts(compile_in("new")), "0 1 0 0");
  EXPECT_EQ(entries_in(scratch / "new/cache"), before);
  EXPECT_FALSE(mentions(before.begin()->second, {scratch.path().string()}));
}

TEST_F(ToolTest, EveryPathMayHoldAnyCharacter) {
  const fs::path folder = scratch / path_of("Größe 核 🔥");
  scratch.write(folder / path_of("値.h"), "#define VALUE 7");
  const fs::path source = scratch.write(folder / path_of("ядро.cu"),
                                        "#include \"値.h\"\n#include <cuda_fp16.h>\n__global__ void k() {}");
  install_other_build(folder / "nvrtc");
  scratch.write(folder / "include/cuda.h",
                formatted("#define CUDA_VERSION {}000", installed_nvrtc().version.major));
  scratch.write(folder / "include/cuda_fp16.h", "");
  const Environment environment = {{"KILN_CACHE_DIR", folder / "cache"}, {"KILN_NVRTC", folder / "nvrtc"}};

  EXPECT_EQ(counts(kiln({"compile", source, "--arch", "9.0", "--json"}, environment)), "1 0 0 0");
  EXPECT_TRUE(mentions(kiln({"cache", "list"}, environment).out, {"ядро.cu"}));
  EXPECT_TRUE(mentions(kiln({"compile", folder / "absent.cu", "--arch", "9.0"}).err, {text_of(folder)}));
}

TEST_F(ToolTest, SixteenProcessesCompileDifferentSourcesUnderOneName) {
  std::vector<std::future<Outcome>> outcomes;
  for (int i = 0; i < 16; ++i) {
    const std::string name = "k" + std::to_string(i);
    const fs::path source = scratch.write(name + "/same.cu", "__global__ void " + name + "() {}");
    outcomes.push_back(std::async(std::launch::async,
                                  [this, source] { return kiln({"compile", source, "--arch", "9.0"}); }));
  }

  for (int i = 0; i < 16; ++i) {
    EXPECT_TRUE(mentions(outcomes[i].get().out, {"k" + std::to_string(i) + "()", "1 compiled"}));
  }
  EXPECT_EQ(entries_in(cache).size(), 16);
  EXPECT_EQ(files_in(scratch.path()).size(), 16 + 16 + 2)
      << "something else was left in the working directory";
}

TEST_F(ToolTest, OpsListsEachOperationsFields) {
  EXPECT_TRUE(mentions(kiln({"ops"}).out, {"layer_norm:", "rms_norm:", "cols", "required", "default: dtype",
                                           "map:", "is warmed as copy"}));

  const json first = json::parse(kiln({"ops", "--json"}).out)["ops"][0];
  EXPECT_EQ(first["name"], "layer_norm");
  EXPECT_EQ(first["fields"][0]["name"], "dtype");
}

TEST_F(ToolTest, DoctorWithoutAGpuCompilesAndSaysThatNothingWasLaunched) {
  const Outcome outcome = kiln({"doctor"}, without_driver(scratch));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_TRUE(mentions(outcome.out,
                       {"driver was not found", "Install NVIDIA driver", installed_nvrtc().library.string(),
                        "Tried:", cache.string(), "sm_90a", "nothing was launched", "rms_norm"}));
  EXPECT_TRUE(files_in(cache).empty());
}

TEST_F(ToolTest, DoctorGivesEachProblemItsFix) {
  const Outcome outcome = kiln({"doctor", "--json", "--cache-dir", "saxpy.cu/cache"},
                               with_stand_in("80", {{"KILN_NVRTC", "none"}}));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(json::parse(outcome.out)["ok"], false);
  EXPECT_TRUE(
      mentions(outcome.out, {"Stand-in 0, compute capability 8.0", "set KILN_NVRTC", "Set KILN_CACHE_DIR"}));
}

TEST_F(ToolTest, DoctorAcceptsAMachineThatRunsFromPrebuiltDirectories) {
  ASSERT_EQ(kiln({"compile", "saxpy.cu", "--arch", "9.0"}).status, 0);
  Environment production =
      with_stand_in("90", {{"KILN_NVRTC", "none"}, {"KILN_ON_MISS", "error"}, {"KILN_PREBUILT", cache}});
  const Outcome outcome = kiln({"doctor", "--cache-dir", "saxpy.cu/cache"}, production);
  EXPECT_EQ(outcome.status, 0);
  EXPECT_TRUE(mentions(outcome.out, {"has sm_90a by cuda-", "only cached ones can run"}));

  production["KILN_PREBUILT"] = "absent";
  EXPECT_EQ(kiln({"doctor"}, production).status, 1);
}

TEST_F(ToolTest, DoctorNoticesAKernelThatDidNotRun) {
  const Outcome outcome = kiln({"doctor"}, with_stand_in("90"));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_TRUE(mentions(outcome.out, {"problem", "wrote 0 in place of 42"}));
}

TEST_F(ToolTest, DoctorSaysWhichOperationsLackCublasLt) {
  const Outcome outcome = kiln({"doctor"}, without_driver(scratch, {{"KILN_CUBLASLT", "none"}}));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_TRUE(mentions(outcome.out, {"cuBLASLt was not found",
                                     "cannot run without cuBLASLt: matmul, linear, linear_backward"}));
}

}  // namespace
}  // namespace kiln::test
