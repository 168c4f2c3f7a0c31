#include "compile/options/flags.hpp"

#include "core/text.hpp"
#include "support/source_test.hpp"

namespace kiln::test {
namespace {

std::string translated(const std::vector<std::string>& flags) {
  return join(compile::user_options({}, flags), " ");
}

TEST(Flags, OfNvccAreTranslatedToOneSpelling) {
  EXPECT_EQ(translated({"-use_fast_math", "-lineinfo", "-std", "c++20", "-maxrregcount 64", "-ftz=true"}),
            "--use_fast_math --generate-line-info --std=c++20 --maxrregcount=64 --ftz=true");
  EXPECT_EQ(translated({"-DA", "-D", "B=1 + 2", "--define-macro=F(x)=x", "-UA", "-U", "B"}),
            "-DA=1 -DB=1 + 2 -DF(x)=x -UA -UB");
  EXPECT_EQ(translated({"-Xptxas", "-O2,-v,-dlcm=cg", "--ptxas-options=-v"}), "--ptxas-options=-O2,-dlcm=cg");
  EXPECT_EQ(translated({"-std=c++14", "--std=c++17"}), "--std=c++17");
}

TEST(Flags, ThatCannotMatterAreDropped) {
  EXPECT_EQ(translated({"-O3", "-O", "2", "--threads", "4", "--threads=0", "-t8", "-g", "-m64", "-Xcompiler",
                        "-fPIC,-Wall", "-ccbin", "g++", "-Xcudafe", "--diag_suppress=177", "-x", "cu"}),
            "");
}

TEST(Flags, ThatWouldChangeABinaryBehindItsKeyAreRefusedByName) {
  const auto refused = [](const std::string& flag, std::initializer_list<std::string_view> parts) {
    return fails([&] { translated({flag}); }, ErrorCode::invalid_argument, parts);
  };
  for (const char* flag :
       {"--pre-include=a.h", "--pch", "fast", "-Xptxas", "-maxrregcount", "-lineinfo -O3", "-", "", "-D"}) {
    EXPECT_TRUE(refused(flag, {'\'' + std::string(flag) + '\''}));
  }
  for (const char* flags : {"-O3 --use_fast_math", "--threads 4 -bogus", "-DX=1 -DY=2"}) {
    EXPECT_TRUE(refused(flags, {flags, "several flags"}));
  }
  EXPECT_EQ(translated({"-DX=n -1"}), "-DX=n -1");
  EXPECT_TRUE(refused("-I/usr/include", {"'-I/usr/include'", "include_dirs"}));
  EXPECT_TRUE(refused("-gencode=arch=compute_80,code=sm_80", {"-gencode", "kiln picks the architecture"}));
  EXPECT_TRUE(refused("-rdc=true", {"-rdc", "link"}));
  EXPECT_TRUE(refused("-Xptxas=-v,--options-file=a", {"'--options-file=a'", "-Xptxas"}));
  EXPECT_TRUE(refused("-Xcompiler=-DFAST", {"'-DFAST'", "-Xcompiler"}));
  EXPECT_TRUE(refused("-D2X", {"'2X'"}));
  EXPECT_TRUE(fails([] { compile::user_options({{"X", "1\n#include <a>"}}, {}); },
                    ErrorCode::invalid_argument, {"line break"}));
}

TEST_F(SourceTest, CompilesWithTheFlagsOfABuildForNvcc) {
  const Source source = Source::text(R"(
    #ifdef NO_HALF
    #error still defined
    #endif
    constexpr int square(int n) { return n * n; }
    __global__ void k(float* x, int* out) { *x = [] __device__ (auto y) { return 1 / y; }(*x); *out = square(84); })");
  const std::vector<std::string> flags = {"-O3",
                                          "--use_fast_math",
                                          "-std=c++20",
                                          "-maxrregcount",
                                          "32",
                                          "--expt-relaxed-constexpr",
                                          "--expt-extended-lambda",
                                          "-DNO_HALF",
                                          "-UNO_HALF",
                                          "--threads",
                                          "4"};
  EXPECT_TRUE(compiles_to(7056, source, {.flags = flags}));

  const WarmResult respelled = compile(
      source, {.flags = {"-use_fast_math", "--std", "c++20", "--maxrregcount=32", "-expt-relaxed-constexpr",
                         "-extended-lambda", "-D", "NO_HALF=1", "-UNO_HALF"}});
  ASSERT_EQ(respelled.outcome, WarmOutcome::cached);
  EXPECT_TRUE(mentions(respelled.binary->image, {"rcp.approx.ftz"}));
}

}  // namespace
}  // namespace kiln::test
