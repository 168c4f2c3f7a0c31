#include <deque>
#include <set>

#include "compile/syntax/declarations.hpp"
#include "core/text.hpp"
#include "deploy/warm_list.hpp"
#include "ops/common/shipped.hpp"
#include "ops/map/plan.hpp"
#include "runtime/access.hpp"
#include "support/fixture.hpp"
#include "support/process.hpp"

namespace kiln::test {
namespace {

using CatalogueTest = RuntimeTest;

constexpr cuda::Capability tuned_gpu{9, 0};

/// Those that kiln and this NVRTC both support.
std::set<cuda::Capability> all_gpus_of(Runtime& runtime) {
  std::set<cuda::Capability> gpus;
  for (const cuda::Capability gpu : detail::Access::state(runtime)->compiler({}).support({}).capabilities) {
    if (gpu >= compile::oldest_capability) {
      gpus.insert(gpu);
    }
  }
  return gpus;
}

std::set<cuda::Capability> main_gpus_of(Runtime& runtime) {
  return {compile::oldest_capability, tuned_gpu, *all_gpus_of(runtime).rbegin()};
}

WarmOptions options_for(cuda::Capability gpu) {
  return {.arch = formatted("{}.{}", gpu.major, gpu.minor)};
}

deploy::WarmList list_for(Runtime& runtime, cuda::Capability gpu) {
  return {*detail::Access::state(runtime), options_for(gpu)};
}

/// By file, one variant of each kernel template. Each `turn` takes others.
std::map<std::string, std::vector<std::string>> sample_of(cuda::Capability gpu, std::size_t turn) {
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> templates;
  for (const ops::Operation* const operation : ops::operations()) {
    for (const ops::FieldLists& lists : ops::common_problems(*operation)) {
      // The last has the last value of each field, and so is the 16-bit, widest one.
      const ops::FieldValues problem = ops::expand_problems(*operation, lists).back();
      for (const bool is_baseline : {false, true}) {
        for (const ops::KernelName& kernel : ops::kernels_of(
                 *operation, problem, {.major = gpu.major, .minor = gpu.minor, .is_baseline = is_baseline})) {
          const std::string name = kernel.text();
          templates[{std::string(kernel.file().path), name.substr(0, name.find('<'))}].push_back(name);
        }
      }
    }
  }

  std::map<std::string, std::vector<std::string>> sample;
  for (const auto& [name, variants] : templates) {
    sample[name.first].push_back(variants[turn % variants.size()]);
  }

  // These serve odd rows that are very short or very long, which no common problem has.
  const std::array<std::pair<const char*, ops::FieldLists>, 3> odd_rows = {
      {{"layer_norm", {{"dtype", {"bf16"}}, {"cols", {"100003"}}}},
       {"layer_norm_backward", {{"dtype", {"bf16"}}, {"cols", {"65"}}}},
       {"transducer_loss", {{"dtype", {"f16"}}, {"cols", {"29"}}, {"gradient", {"true"}}}}}};
  for (const auto& [name, lists] : odd_rows) {
    const ops::Operation& operation = *ops::find_operation(name);
    for (const ops::KernelName& kernel :
         ops::kernels_of(operation, ops::expand_problems(operation, lists).back(), {gpu.major, gpu.minor})) {
      if (contains(kernel.text(), "few_classes") || contains(kernel.text(), "backward_staged") ||
          contains(kernel.text(), "looping")) {
        std::vector<std::string>& variants = sample[std::string(kernel.file().path)];
        if (std::ranges::count(variants, kernel.text()) == 0) {
          variants.push_back(kernel.text());
        }
      }
    }
  }

  // Only a user's formula has sums or maxima, so no operation names these kernels.
  using enum MapRole;
  const std::vector tensors = {ops::map_tensor_type(0, DType::bf16, input),
                               ops::map_tensor_type(1, DType::f32, input),
                               ops::map_tensor_type(2, DType::bf16, turn / 2 % 2 == 0 ? sum : maximum)};
  sample["map/formulas.cu"].push_back(
      formatted("kiln::map_totals<{}, kiln::Add, {}>", turn % 2 == 0, join(tensors, ", ")));
  sample["map/formulas.cu"].push_back(
      formatted("kiln::map_merge<{}, {}>", turn % 2 == 0, join(tensors, ", ")));
  return sample;
}

bool has_variables(const WarmResult& result) {
  return contains(result.binary->image, ".nv.global");
}

/// NVRTC 12.1 puts some of its own into every binary.
bool empty_kernel_has_variables(Runtime& runtime) {
  detail::ProgramState program(detail::Access::state(runtime), Source::text("__global__ void k() {}"), {});
  deploy::WarmList list = list_for(runtime, tuned_gpu);
  list.add_program(program, {});
  return has_variables(list.run().results.at(0));
}

/// Checks that no kernel spills registers, except those that have one of the `excused` texts in their names.
/// Returns the texts that excused a kernel.
std::set<std::string_view> expect_no_spills(const Binary& binary,
                                            const std::set<std::string_view>& excused = {}) {
  std::set<std::string_view> used;
  for (const KernelInfo& kernel : binary.kernels) {
    // A report of the assembler that kiln failed to read shows no spills either.
    EXPECT_GT(kernel.registers, 0) << kernel.name;

    // The large attention kernels fill their registers with sums. Tiles that spill a few others are still the
    // fastest.
    const bool is_large = kernel.name.starts_with("kiln::attention_forward") ||
                          kernel.name.starts_with("kiln::attention_backward");
    if (kernel.spill_store_bytes <= (is_large ? 128 : 0)) {
      continue;
    }

    const auto excuse =
        std::ranges::find_if(excused, [&](std::string_view part) { return contains(kernel.name, part); });
    if (excuse == excused.end()) {
      ADD_FAILURE() << kernel.name << " spills " << kernel.spill_store_bytes << " bytes";
    } else {
      used.insert(*excuse);
    }
  }
  return used;
}

void expect_clean_compiles(Runtime& runtime, const std::set<cuda::Capability>& gpus) {
  // No host compiler is to be found, and no kernel asks for a toolkit's headers.
  const ScopedEnvironment no_tools(Environment{{"PATH", "/nonexistent"}});
  const bool may_have_variables = empty_kernel_has_variables(runtime);

  std::size_t turn = 0;
  for (const cuda::Capability gpu : gpus) {
    std::deque<detail::ProgramState> programs;
    deploy::WarmList list = list_for(runtime, gpu);
    for (const auto& [file, kernels] : sample_of(gpu, turn++)) {
      ProgramOptions options = ops::shipped_file(file).options();
      options.together = kernels;
      programs.emplace_back(detail::Access::state(runtime), Source::embedded(ops::shipped_files(), file),
                            options);
      EXPECT_FALSE(programs.back().tree().needs_toolkit) << file;
      list.add_program(programs.back(), kernels);
    }

    const WarmReport report = list.run();
    EXPECT_GT(report.results.size(), 10);
    for (const WarmResult& result : report.results) {
      ASSERT_EQ(result.outcome, WarmOutcome::compiled) << result.error;
      EXPECT_EQ(result.binary->warnings, "") << result.name << ' ' << result.target;
      EXPECT_TRUE(may_have_variables || !has_variables(result))
          << result.name << " has a device variable, which makes it slow to load";
      if (gpu == tuned_gpu) {
        expect_no_spills(*result.binary);
      }
    }
  }
}

TEST_F(CatalogueTest, EveryKernelCompilesWithNvrtcAloneForTheOldestTargetTheNewestAndSm90) {
  expect_clean_compiles(runtime, main_gpus_of(runtime));
}

TEST_F(CatalogueTest, EveryKernelCompilesWithNvrtcAloneForTheOtherTargets) {
  std::set<cuda::Capability> gpus = all_gpus_of(runtime);
  std::erase_if(gpus, [&](cuda::Capability gpu) { return main_gpus_of(runtime).contains(gpu); });
  ASSERT_GE(gpus.size(), 4);
  expect_clean_compiles(runtime, gpus);
}

/// Returns the PTX of each kernel of a module up to its wait for the previous kernel, or whole if it has
/// none.
std::vector<std::string_view> preambles_of(std::string_view ptx) {
  std::vector<std::string_view> preambles;
  for (std::size_t at = ptx.find(".entry"); at != std::string_view::npos; at = ptx.find(".entry", at + 1)) {
    preambles.push_back(ptx.substr(at, ptx.find("griddepcontrol.wait", at) - at));
  }
  return preambles;
}

// The text of a kernel does not show where the compiler puts its loads.
TEST_F(CatalogueTest, NoCompiledKernelTouchesGlobalMemoryBeforeItWaitsForThePreviousOne) {
  std::deque<detail::ProgramState> programs;
  deploy::WarmList list(*detail::Access::state(runtime), {.arch = "compute_90a"});
  for (const auto& [file, kernels] : sample_of(tuned_gpu, 0)) {
    ProgramOptions options = ops::shipped_file(file).options();
    options.together = kernels;
    programs.emplace_back(detail::Access::state(runtime), Source::embedded(ops::shipped_files(), file),
                          options);
    list.add_program(programs.back(), kernels);
  }

  int kernels = 0;
  for (const WarmResult& result : list.run().results) {
    ASSERT_TRUE(result.binary) << result.error;
    EXPECT_FALSE(contains(result.binary->image, "ld.global.nc"))
        << result.name << " has a load that the assembler may move above the wait";
    for (const std::string_view preamble : preambles_of(result.binary->image)) {
      const std::string_view name = preamble.substr(0, preamble.find('('));
      for (const std::string_view access : {"st.global", "atom.", "red.global", "cp.async"}) {
        EXPECT_FALSE(contains(preamble, access)) << access << " in " << name;
      }

      // This matches `decode_linear<Y, true, ...>`, whose caller has promised that the weights are constant.
      const bool has_constant_weights =
          contains(name, "decode_linear") && contains(name, "Lb1ENS_11DecodeLayer");
      EXPECT_EQ(contains(preamble, "ld.global"), has_constant_weights) << name;
      EXPECT_EQ(contains(preamble, "launch_dependents"),
                has_constant_weights || contains(name, "merge_splits"))
          << name;
      ++kernels;
    }
  }
  EXPECT_GT(kernels, 40);
}

// The next three tests take minutes. scripts/test-nvrtc runs them with each release of NVRTC, and CI runs the
// last one.

/// Returns options whose cache outlives the test, so that the three tests and later runs share their
/// compiles.
RuntimeOptions with_lasting_cache(RuntimeOptions options) {
  options.cache_dir = built("catalogue_cache");
  return options;
}

TEST_F(CatalogueTest, DISABLED_AllCommonKernelsCompile) {
  Runtime lasting(with_lasting_cache(options()));
  for (const cuda::Capability gpu : main_gpus_of(lasting)) {
    for (const WarmResult& result : warm(lasting, options_for(gpu)).results) {
      ASSERT_TRUE(result.binary) << result.error;
      EXPECT_EQ(result.binary->warnings, "") << result.name << ' ' << result.target;
    }
  }
}

/// Checks that only the `excused` kernels spill, and that each excuse is still needed.
void expect_only_spills_of(const WarmReport& report, const std::set<std::string_view>& excused) {
  EXPECT_GT(report.results.size(), 100);

  std::set<std::string_view> used;
  for (const WarmResult& result : report.results) {
    ASSERT_TRUE(result.binary) << result.error;
    used.merge(expect_no_spills(*result.binary, excused));
  }
  EXPECT_EQ(used, excused) << "An excused kernel no longer spills. Remove its excuse.";
}

TEST_F(CatalogueTest, DISABLED_NoCommonKernelSpills) {
  Runtime lasting(with_lasting_cache(options()));
  expect_only_spills_of(warm(lasting, options_for(tuned_gpu)), {});
}

TEST_F(CatalogueTest, DISABLED_NoBenchmarkedKernelSpills) {
  Runtime lasting(with_lasting_cache(options()));

  // The manifest also warms unaligned rows, which no benchmark has at these widths. For those, two norms in
  // bf16 spill a register or two, which keeps them at 64 and so keeps a fourth block resident.
  std::set<std::string_view> excused = {"kiln::bf16,5120,kiln::RowLayout<8,256,1,3,false"};
  if (detail::Access::state(lasting)->compiler({}).files().version >= cuda::Version{12, 9}) {
    excused.insert("false,true,false,16384,kiln::RowLayout<8,256,1,8,false");
  } else {
    // The assembler of 12.1 keeps that one whole, but spills up to three registers for these unaligned rows.
    excused.insert({"kiln::f32,1001,kiln::RowLayout<4,128,1,2,false",
                    "softmax_backward<kiln::f32,false,kiln::RowLayout<4,1024,1,0,false"});
  }

  const Manifest benchmarked = Manifest::file(built("fixtures") / "manifest.json");
  expect_only_spills_of(warm(lasting, benchmarked, options_for(tuned_gpu)), excused);
}

TEST_F(CatalogueTest, LongRowsCompileWithAndWithoutBackgroundCopiesAndClusters) {
  const std::map<std::string_view, ops::FieldLists> problems = {
      {"cross_entropy", {{"dtype", {"bf16"}}, {"cols", {"40001"}}, {"gradient", {"false", "true"}}}},
      {"rms_norm_backward", {{"dtype", {"f16"}}, {"cols", {"20001"}}}},
  };
  deploy::WarmList list(*detail::Access::state(runtime), {.arch = "7.5;8.6;9.0"});
  for (const auto& [name, lists] : problems) {
    list.add_operation(runtime, *ops::find_operation(name), lists);
  }

  const WarmReport report = list.run();
  EXPECT_EQ(report.count(WarmOutcome::failed), 0);
  EXPECT_GT(report.count(WarmOutcome::compiled), 12);
}

TEST_F(CatalogueTest, NoKindOfAttentionMakesTheAssemblerSerialiseItsProducts) {
  deploy::WarmList list = list_for(runtime, tuned_gpu);
  for (const std::string_view name : {"attention", "attention_backward"}) {
    const ops::Operation& operation = *ops::find_operation(name);
    const auto add = [&](const std::vector<std::string>& head_sizes, const char* mask, const char* dropout) {
      list.add_operation(
          runtime, operation,
          {{"dtype", {"f16"}}, {"head_size", head_sizes}, {"mask", {mask}}, {"dropout", {dropout}}});
    };

    // The widest head that gets some tiles needs the most registers.
    add({"64", "96", "128", "192", "256"}, "none", "false");
    add({"64"}, "none", "true");
    add({"64", "128", "192", "256"}, "f16", "true");
  }

  for (const WarmResult& result : list.run().results) {
    ASSERT_TRUE(result.binary) << result.error;
    EXPECT_EQ(result.binary->warnings, "") << result.name;
    expect_no_spills(*result.binary);
  }
}

TEST_F(CatalogueTest, TheAssemblersNoteThatItSerialisedProductsIsAWarning) {
  std::vector<EmbeddedFile> folder(ops::shipped_files().begin(), ops::shipped_files().end());
  folder.push_back({"early.cu", R"(
    #include "common/ptx_wgmma.cuh"
    __global__ void reads_early(float* out, unsigned long long tile) {
      float sums[8] = {};
      kiln::ptx::begin_products();
      kiln::ptx::start_product<true, 16, false, false>(sums, tile, tile, 1);
      sums[0] += out[0];
      kiln::ptx::start_product<true, 16, false, false>(sums, tile, tile, 1);
      kiln::ptx::close_product_group();
      kiln::ptx::await_products<0>();
      out[0] = sums[0];
    })"});

  const WarmResult result =
      warm(runtime.program(Source::embedded(folder, "early.cu")), {}, options_for(tuned_gpu)).results.at(0);
  ASSERT_TRUE(result.binary) << result.error;
  EXPECT_TRUE(mentions(result.binary->warnings, {"wgmma.mma_async instructions are serialized"}));
  EXPECT_TRUE(mentions(join(warnings, ""), {"early.cu", "wgmma.mma_async instructions are serialized"}));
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
    list.add_operation(fresh, *ops::find_operation("layer_norm"),
                       {{"dtype", {"f16", "bf16"}}, {"cols", {"65"}}});
    images.emplace_back();
    for (const WarmResult& result : list.run().results) {
      ASSERT_TRUE(result.binary) << result.error;
      // From the kernel on: before it, NVRTC 12.1 puts names that differ from run to run.
      images.back().push_back(result.binary->image.substr(result.binary->image.find(".entry")));
    }
  }
  EXPECT_EQ(images[0], images[1]);
}

TEST(ShippedKernels, AreAllInTheSampleThatIsCompiledForEachTarget) {
  std::set<std::string> sampled;
  for (const auto& [path, variants] : sample_of(tuned_gpu, 0)) {
    for (const std::string& variant : variants) {
      sampled.insert(variant.substr(0, variant.find('<')));
    }
  }

  int kernels = 0;
  for (const auto& [path, text] : ops::shipped_files()) {
    for (const compile::KernelDeclaration& kernel : compile::find_kernel_declarations(text)) {
      EXPECT_TRUE(sampled.contains("kiln::" + kernel.name)) << path << ": " << kernel.name;
      ++kernels;
    }
  }
  EXPECT_GT(kernels, 40);
}

TEST(ShippedKernels, AllWaitForThePreviousKernelBeforeTouchingMemory) {
  int kernels = 0;
  for (const auto& [path, text] : ops::shipped_files()) {
    for (std::size_t at = text.find("__global__"); at != std::string_view::npos;
         at = text.find("__global__", at + 1)) {
      // These first work out their places. The test of the compiled kernels holds them to their wait.
      const std::set<std::string_view> waiting_later = {
          "attention/decode.cu",   "attention/merge.cu", "channel_norm/slices.cu", "dense/decode.cu",
          "dense/few_odd_rows.cu", "dense/few_rows.cu",  "dense/layer_hopper.cu",  "embedding/embedding.cu",
          "map/elements.cuh",      "map/tiles.cuh",      "map/totals.cuh",         "rope/cache.cu"};
      const std::string_view body = text.substr(text.find('{', at));
      EXPECT_TRUE(waiting_later.contains(path)
                      ? contains(body.substr(0, body.find("\n}")), "ptx::await_previous_kernel();")
                      : body.starts_with("{\n  ptx::await_previous_kernel();"))
          << path;
      ++kernels;
    }
    EXPECT_FALSE(contains(text, "__ldg(") || contains(text, " __restrict__")) << path;
  }
  EXPECT_GT(kernels, 0);
}

}  // namespace
}  // namespace kiln::test
