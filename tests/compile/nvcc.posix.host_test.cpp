// Holds kiln to the real nvcc, which scripts/test-nvcc gets and names in KILN_TEST_NVCC.
#include <cstdlib>
#include <regex>

#include "core/text.hpp"
#include "support/process.hpp"
#include "support/real_kernels.hpp"
#include "support/source_test.hpp"

namespace kiln::test {
namespace {

/// Returns the instructions of each probe, without the numbers that depend on the kernels before it.
std::map<std::string, std::string> kernels_in(const std::string& ptx) {
  const std::regex numbering(R"((BB|depot|callseq )\d+|//.*|\s)");
  std::map<std::string, std::string> kernels;
  for (std::size_t at = ptx.find(".entry line_"); at != npos; at = ptx.find(".entry line_", at + 1)) {
    const std::size_t name = ptx.find(' ', at) + 1;
    const std::size_t parameters = ptx.find('(', at);
    kernels[ptx.substr(name, parameters - name)] =
        std::regex_replace(ptx.substr(parameters, ptx.find("\n}\n", at) - parameters), numbering, "$1");
  }
  return kernels;
}

class Nvcc : public SourceTest {
 protected:
  void SetUp() override {
    if (std::getenv("KILN_TEST_NVCC") == nullptr) {
      GTEST_SKIP() << "needs KILN_TEST_NVCC, which scripts/test-nvcc sets";
    }
  }

  /// Runs nvcc, and returns the path of what it made.
  fs::path make(const fs::path& output, Words arguments) {
    arguments.insert(arguments.begin(), {std::getenv("KILN_TEST_NVCC"), "-o", scratch / output});
    const Outcome outcome = run({arguments});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return scratch / output;
  }

  void expect_same_kernels(const std::string& name, const std::vector<fs::path>& include_dirs = {}) {
    const fs::path file = built("fixtures/nvcc") / name;
    const std::string flag = "--expt-relaxed-constexpr";
    Words arguments = {"-ptx", "-arch=compute_90", flag, file};
    for (const fs::path& directory : include_dirs) {
      arguments.emplace_back("-I" + directory.string());
    }
    const auto theirs = kernels_in(read(make("nvcc.ptx", arguments)));
    const WarmResult result = compile(Source::file(file), {.include_dirs = include_dirs, .flags = {flag}});
    ASSERT_EQ(result.outcome, WarmOutcome::compiled) << result.error;

    auto ours = kernels_in(result.binary->image);
    EXPECT_GT(theirs.size(), 3);
    EXPECT_EQ(ours.size(), theirs.size());
    for (const auto& [kernel, instructions] : theirs) {
      EXPECT_EQ(ours[kernel], instructions) << kernel << " of " << name;
    }
  }

  WarmResult take(const Source& source, const ProgramOptions& program = {}, const std::string& arch = "9.0") {
    return warm(runtime.program(source, program), {}, {.arch = arch}).results.at(0);
  }
};

TEST_F(Nvcc, HasTheSameLayouts) {
  expect_same_kernels("layouts.cu");
}

TEST_F(Nvcc, HasTheSameMacros) {
  expect_same_kernels("macros.cu");
}

TEST_F(Nvcc, ChoosesTheSameOverloads) {
  expect_same_kernels("overloads.cu");
}

TEST_F(Nvcc, GivesGnuExtensionsTheSameMeaning) {
  expect_same_kernels("extensions.cu");
}

TEST_F(Nvcc, HasTheSameStandardLibrary) {
  expect_same_kernels("standard_library.cu");
}

TEST_F(Nvcc, HasTheSameThrust) {
  expect_same_kernels("thrust.cu");
}

TEST_F(Nvcc, HasTheSameEigen) {
  expect_same_kernels("eigen.cu", {"/usr/include/eigen3"});
}

TEST_F(Nvcc, HasTheSameCutlass) {
  const fs::path nvcc = std::getenv("KILN_TEST_NVCC");
  expect_same_kernels("cutlass.cu", {nvcc.parent_path() / "../../../cutlass_library/source/include"});
}

TEST_F(Nvcc, MakesBinariesThatKilnTakesAsPrograms) {
  const fs::path source = scratch.write("saxpy.cu", saxpy_source);
  const fs::path object = make("k.o", {"-dc", "-arch=sm_90", source});
  for (const fs::path& file : {make("k.cubin", {"-cubin", "-arch=sm_90", source}),
                               make("k.ptx", {"-ptx", "-arch=compute_80", source}),
                               make("k.fatbin", {"-fatbin", "-gencode=arch=compute_80,code=sm_80",
                                                 "-gencode=arch=compute_90,code=sm_90", source}),
                               make("ptx.fatbin", {"-fatbin", "-arch=compute_80", source}), object}) {
    const WarmResult result = take(Source::file(file));
    ASSERT_EQ(result.outcome, WarmOutcome::compiled) << result.error;
    ASSERT_EQ(result.binary->kernels.size(), 1) << file;
    EXPECT_EQ(result.binary->kernels.front().symbol, "fill");
    EXPECT_EQ(result.binary->kernels.front().parameters.at(1).size, 4) << file;
  }
  EXPECT_TRUE(mentions(take(Source::file(scratch / "k.fatbin"), {}, "7.5").error,
                       {"no code for sm_75", "sm_80, sm_90"}));
}

TEST_F(Nvcc, MakesBinariesThatKilnLinks) {
  const fs::path source =
      scratch.write("callback.cu", "__device__ float callback(float x) { return 3 * x; }");
  const Source caller = Source::text(std::string(apply_source) + "template __global__ void apply(float*);");
  const fs::path object = make("c.o", {"-dc", "-arch=sm_90", source});
  for (const fs::path& file : {object, make("c.a", {"-lib", object}),
                               make("c.cubin", {"-cubin", "-rdc=true", "-arch=sm_90", source}),
                               make("c.fatbin", {"-fatbin", "-rdc=true", "-arch=sm_90", source}),
                               make("c.ptx", {"-ptx", "-rdc=true", "-arch=compute_80", source})}) {
    const WarmResult result = take(caller, {.link = {Source::file(file)}});
    ASSERT_EQ(result.outcome, WarmOutcome::compiled) << result.error;
    EXPECT_TRUE(mentions(result.binary->image, {".text._Z8callbackf"})) << file;
  }
}

}  // namespace
}  // namespace kiln::test
