#include "ops/catalogue.hpp"

#include <set>

#include "core/text.hpp"
#include "deploy/warm_list.hpp"
#include "runtime/access.hpp"
#include "support/fixture.hpp"
#include "support/process.hpp"

namespace kiln::test {
namespace {

using CatalogueTest = RuntimeTest;

/// One variant of each kernel template that the operation's common problems need. Each `turn` takes others.
std::vector<ops::Recipe> sample_of(const ops::Operation& operation, cuda::Capability gpu, std::size_t turn) {
  std::map<std::string, std::vector<ops::Recipe>> templates;
  for (const ops::FieldLists& problems : operation.common) {
    // The last has the last value of each field, and so is the 16-bit, widest one.
    for (const ops::Recipe& recipe :
         operation.kernels(ops::Problem::expand(operation.fields, problems).back(), gpu)) {
      templates[recipe.kernel.substr(0, recipe.kernel.find('<'))].push_back(recipe);
    }
  }

  std::vector<ops::Recipe> sample;
  for (const auto& [name, variants] : templates) {
    sample.push_back(variants[turn % variants.size()]);
  }
  return sample;
}

TEST_F(CatalogueTest, EveryOperationCompilesCleanlyForEveryTargetWithNvrtcAlone) {
  // No host compiler is to be found, and no kernel asks for a toolkit's headers.
  const ScopedEnvironment no_tools(Environment{{"PATH", "/nonexistent"}});
  detail::RuntimeState& state = *detail::Access::state(runtime);

  std::size_t turn = 0;
  for (const cuda::Capability gpu : state.compiler({}).support({}).capabilities) {
    if (gpu < compile::oldest_capability) {
      continue;
    }
    deploy::WarmList list(state, {.arch = formatted("{}.{}", gpu.major, gpu.minor)});
    for (const ops::Operation& operation : ops::catalogue()) {
      for (const ops::Recipe& recipe : sample_of(operation, gpu, turn)) {
        detail::ProgramState& program = ops::shipped_program(runtime, recipe.file);
        EXPECT_FALSE(program.tree().needs_toolkit) << recipe.file;
        list.add_program(program, {recipe.kernel});
      }
    }
    ++turn;

    const WarmReport report = list.run();
    EXPECT_GE(report.results.size(), ops::catalogue().size());
    for (const WarmResult& result : report.results) {
      ASSERT_EQ(result.outcome, WarmOutcome::compiled) << result.error;
      EXPECT_EQ(result.binary->warnings, "") << result.name << ' ' << result.target;
      EXPECT_FALSE(contains(result.binary->image, ".nv.global"))
          << result.name << " has a device variable, which makes it slow to load";
    }
  }
  EXPECT_GE(turn, 6);
}

/// It takes minutes. scripts/test-nvrtc runs it with each release of NVRTC.
TEST_F(CatalogueTest, DISABLED_AllCommonKernelsCompileAndNoneSpillsOnSm90) {
  detail::RuntimeState& state = *detail::Access::state(runtime);
  constexpr cuda::Capability tuned{9, 0};
  const cuda::Capability newest = std::ranges::max(state.compiler({}).support({}).capabilities);
  std::printf("NVRTC %s, up to sm_%d%d\n", state.compiler({}).files().version.text().c_str(), newest.major,
              newest.minor);

  for (const cuda::Capability gpu : std::set{compile::oldest_capability, tuned, newest}) {
    deploy::WarmList list(state, {.arch = formatted("{}.{}", gpu.major, gpu.minor)});
    for (const ops::Operation& operation : ops::catalogue()) {
      for (const ops::FieldLists& problems : operation.common) {
        list.add_operation(runtime, operation, problems);
      }
    }
    for (const WarmResult& result : list.run().results) {
      ASSERT_TRUE(result.binary) << result.error;
      EXPECT_EQ(result.binary->warnings, "") << result.name << ' ' << result.target;
      for (const KernelInfo& kernel : result.binary->kernels) {
        EXPECT_TRUE(gpu != tuned || kernel.spill_store_bytes == 0)
            << kernel.name << " spills " << kernel.spill_store_bytes << " bytes";
      }
    }
  }
}

TEST_F(CatalogueTest, LongRowsCompileWithAndWithoutBackgroundCopiesAndClusters) {
  const std::map<std::string_view, ops::FieldLists> problems = {
      {"cross_entropy", {{"dtype", {"bf16"}}, {"cols", {"40001"}}, {"gradient", {"false", "true"}}}},
      {"rms_norm_backward", {{"dtype", {"f16"}}, {"cols", {"20001"}}}},
  };
  deploy::WarmList list(*detail::Access::state(runtime), {.arch = "7.5;8.6;9.0"});
  for (const ops::Operation& operation : ops::catalogue()) {
    if (problems.contains(operation.name)) {
      list.add_operation(runtime, operation, problems.at(operation.name));
    }
  }

  const WarmReport report = list.run();
  EXPECT_EQ(report.count(WarmOutcome::failed), 0);
  EXPECT_GT(report.count(WarmOutcome::compiled), 12);
}

TEST_F(CatalogueTest, KernelsAreTheSameWhateverToolkitTheEnvironmentNames) {
  scratch.write("other/include/cuda_fp16.h", "#error the wrong toolkit");
  scratch.write("other/include/cuda_bf16.h", "#error the wrong toolkit");

  std::vector<std::vector<std::string>> images;
  for (const fs::path& toolkit : {scratch / "other", scratch / "absent"}) {
    RuntimeOptions pinned = options();
    pinned.cache_dir = toolkit / "cache";
    pinned.nvrtc = detail::Access::state(runtime)->compiler({}).files().library;
    const ScopedEnvironment environment({{"CUDA_HOME", toolkit}, {"CPATH", toolkit / "include"}});

    Runtime fresh(pinned);
    deploy::WarmList list(*detail::Access::state(fresh), {.arch = "compute_90"});
    list.add_operation(fresh, ops::catalogue().front(), {{"dtype", {"f16", "bf16"}}, {"cols", {"65"}}});
    images.emplace_back();
    for (const WarmResult& result : list.run().results) {
      ASSERT_TRUE(result.binary) << result.error;
      // From the kernel on: before it, NVRTC 12.1 puts names that differ from run to run.
      images.back().push_back(result.binary->image.substr(result.binary->image.find(".entry")));
    }
  }
  EXPECT_EQ(images[0], images[1]);
}

TEST(ShippedKernels, AllWaitForThePreviousKernelBeforeTouchingMemory) {
  int kernels = 0;
  for (const auto& [path, text] : ops::shipped_files()) {
    for (std::size_t at = text.find("__global__"); at != std::string_view::npos;
         at = text.find("__global__", at + 1)) {
      // Those of the slices first work out their places, and wait just before their first load.
      const std::string_view body = text.substr(text.find('{', at));
      EXPECT_TRUE(path == "channel_norm/slices.cu"
                      ? body.substr(0, body.find("band.fill(")).ends_with("ptx::await_previous_kernel();\n  ")
                      : body.starts_with("{\n  ptx::await_previous_kernel();"))
          << path;
      ++kernels;
    }
    EXPECT_FALSE(contains(text, "__ldg(") || contains(text, " __restrict__")) << path;
  }
  EXPECT_GT(kernels, 0);
}

TEST(Problem, ExpandsListsAndFillsDefaults) {
  const ops::Operation& operation = ops::catalogue().front();
  const auto problems = ops::Problem::expand(
      operation.fields, {{"dtype", {"f32", "bf16"}}, {"cols", {"8", "9"}}, {"weight", {"false"}}});

  ASSERT_EQ(problems.size(), 4);
  EXPECT_EQ(name_of(problems[3].entry("it")), "it dtype=bf16 cols=9 weight=false");
  EXPECT_EQ(problems[3].count("cols"), 9);
  EXPECT_EQ(problems[3].dtype("out_dtype"), DType::bf16);
  EXPECT_FALSE(problems[3].flag("bias"));
}

}  // namespace
}  // namespace kiln::test
