// That a source means to kiln what it means to nvcc's preprocessor, or is refused.
#include "compile/source/source_tree.hpp"
#include "compile/source/tree_reader.hpp"
#include "core/format.hpp"
#include "core/text.hpp"
#include "jit/compile_inputs.hpp"
#include "support/nvrtc.hpp"
#include "support/source_test.hpp"
#include "support/system.hpp"

namespace kiln::test {
namespace {

class PreprocessingTest : public SourceTest {
 protected:
  Source testing_that(const std::string& head, const std::string& condition) {
    return write_main(head + "\n#if " + condition +
                      "\n#define VALUE 7001\n#else\n#define VALUE 7002\n#endif");
  }
};

TEST_F(PreprocessingTest, FollowsAnIncludeThatIsSplitOrSpeltOddly) {
  const std::string header = scratch.write("v.h", "#define VALUE 7000").generic_string();
  const ProgramOptions old{.flags = {"-std=c++14"}};
  int value = 7000;
  for (const char* const start :
       {"#inc\\\nlude", "#\\\ninclude", "%:include", "?\?=include", "#in?\?/\nclude"}) {
    const Source source = write_main(formatted("{} \"{}\"\nstatic_assert(__LINE__ == {}, \"\");", start,
                                               header, contains(start, "\n") ? 3 : 2));
    for (int edit = 0; edit < 2; ++edit) {
      edit_unnoticeably("v.h", formatted("#define VALUE {}", ++value));
      EXPECT_TRUE(compiles_to(value, source, old)) << start;
    }
  }
}

TEST_F(PreprocessingTest, GivesALinkedHeaderTheSiblingsOfThePathThatIncludesIt) {
  if (is_windows) {
    GTEST_SKIP() << "making a link takes a privilege";
  }
  scratch.write("src/common/impl.h", "#pragma once\n#include \"cfg.h\"\nconstexpr int once = __LINE__;");
  scratch.write("src/common/cfg.h", "#define BASE 7100");
  scratch.write("src/mine/cfg.h", "#define BASE 7200");
  fs::create_symlink("../common/impl.h", scratch / "src/mine/impl.h");

  const std::string value = "\n#define VALUE (BASE + once)";
  EXPECT_TRUE(compiles_to(
      7203, write_main("#if 0\n#include \"common/impl.h\"\n#endif\n#include \"mine/impl.h\"" + value)));
  EXPECT_TRUE(compiles_to(7103, write_main("#include \"common/impl.h\"\n#include \"mine/impl.h\"" + value)));
}

TEST_F(PreprocessingTest, GoesUpFromWhereALinkedFolderLeads) {
  scratch.write("far/inner/a.h", "#include \"../v.h\"");
  scratch.write("far/v.h", "#define VALUE 7001");
  scratch.write("src/v.h", "#define VALUE 7002");
  if (!link_directory(scratch / "far/inner", scratch / "src/link")) {
    GTEST_SKIP() << "making a link takes a privilege";
  }
  EXPECT_TRUE(compiles_to(7001, write_main("#include \"link/a.h\"")));

  write_main("#include \"v.h\"", "far/main.cu");
  const Manifest manifest =
      Manifest::text(R"({"programs": [{"source": "link/../main.cu"}]})", scratch / "src/m.json");
  const WarmResult result = warm(runtime, manifest, {.arch = "compute_90"}).results.at(0);
  EXPECT_EQ(result.outcome, WarmOutcome::compiled) << result.error;
}

TEST_F(PreprocessingTest, IncludeNextGoesOnFromWhereEachIncludeFoundTheFile) {
  scratch.write("src/v.h", "#include_next <v.h>");
  scratch.write("last/v.h", "#define VALUE 7001");
  EXPECT_TRUE(compiles_to(7001, write_main("#include \"v.h\""),
                          {.include_dirs = {scratch / "src", scratch / "last"}}));
}

TEST_F(PreprocessingTest, StopsAtAnIncludeDirectoryThatCannotBeSearched) {
  // A link to itself cannot be searched even by root.
  scratch.write("second/v.h", "#define VALUE 7001");
  if (!link_directory("first", scratch / "first")) {
    GTEST_SKIP() << "making a link takes a privilege";
  }
  const ProgramOptions program{.include_dirs = {scratch / "first", scratch / "second"}};
  EXPECT_TRUE(mentions(compile(write_main("#include <v.h>"), program).error, {"cannot look for", "first"}));
  EXPECT_TRUE(mentions(compile(testing_that("", "__has_include(<v.h>)"), program).error, {"cannot be read"}));
  EXPECT_TRUE(compiles_to(7002, write_main("#if 0\n#include <v.h>\n#endif\n#define VALUE 7002"), program));
}

TEST_F(PreprocessingTest, AnswersHasIncludeWhereverItIsWritten) {
  scratch.write("src/here.h", "");
  scratch.write("src/other/ask.h", "#define HAVE __has_include(\"here.h\")\n#define NEED HAVE");
  EXPECT_TRUE(compiles_to(7001, testing_that("", "HAVE"), {.flags = {"-DHAVE=__has_include(\"here.h\")"}}));
  EXPECT_TRUE(
      compiles_to(7001, testing_that("", "HAS(\"here.h\")"), {.defines = {{"HAS(x)", "__has_include(x)"}}}));
  EXPECT_TRUE(
      compiles_to(7001, write_main("%:if __has_in\\\nclude(\"here.h\")\n#define VALUE 7001\n#endif")));
  EXPECT_TRUE(compiles_to(7001, testing_that("#include \"other/ask.h\"", "NEED")));
  EXPECT_TRUE(
      compiles_to(7001, testing_that("#define A __has_include // it\n#define B(x) A(x)", "B(\"here.h\")")));
  EXPECT_TRUE(compiles_to(
      7001, testing_that("#define A(x) __has_include(x)", "A(<cuda_fp16.h>) && !A(<cuda_no.h>)")));
  EXPECT_TRUE(compiles_to(
      7002, testing_that("#if 1\n#define HAS(x) 0\n#else\n#define HAS(x) __has_include(x)\n#endif",
                         "HAS(\"here.h\")")));
}

TEST_F(PreprocessingTest, NeverGuessesTheAnswerOfHasInclude) {
  const std::string macros = "#define S(x) #x\n#define P(n) S(cfg##n.h)\n#define Q(n) P(n)";
  scratch.write(formatted("src/cfg{}.h", installed_nvrtc().version.major), "");
  if (installed_nvrtc().version >= cuda::Version{12, 8}) {
    EXPECT_TRUE(compiles_to(7001, testing_that(macros, "__has_include(Q(__CUDACC_VER_MAJOR__))")));
    EXPECT_TRUE(compiles_to(7002, testing_that(macros, "__has_include(Q(__CUDACC_VER_MINOR__))")));
  }

  EXPECT_TRUE(mentions(compile(testing_that(macros, "__has_include(Q(__CUDACC_VER_BUILD__))")).error,
                       {"main.cu(4)"}));
  EXPECT_TRUE(mentions(compile(testing_that("#define HAS(x) __has_include(<x>)", "HAS(cmath)")).error,
                       {"main.cu(2)"}));
}

TEST_F(PreprocessingTest, FixesTheTimeAtTheStartOf1970) {
  EXPECT_TRUE(compiles_to(7001, write_main(R"(
    constexpr bool same(const char* a, const char* b) { return *a == *b && (*a == 0 || same(a + 1, b + 1)); }
    static_assert(same(__DATE__ " " NOW, "Jan  1 1970 00:00:00") && sizeof "__TIME__" == 9 && __LINE__ == 3);
    static_assert(same(__TIMESTAMP__, "Thu Jan  1 00:00:00 1970"));
    #ifdef __TIME__
    #define VALUE 7001
    #endif)"),
                          {.defines = {{"NOW", "__TIME__"}}}));
}

TEST_F(PreprocessingTest, CountsEachUseOfCounter) {
  scratch.write("src/ids.h", "#define NEXT __COUNTER__\nconstexpr int in_header = NEXT;");
  EXPECT_TRUE(compiles_to(7008, write_main(R"(
    constexpr int first = __COUNTER__;
    #include "ids.h"
    #define PASTE(a, b) a##b
    #define CAT(a, b) PASTE(a, b)
    #define UNIQUE(name) CAT(name, NEXT)
    #define TWO() constexpr int UNIQUE(n) = 1, UNIQUE(n) = 2;
    TWO() TWO()
    static_assert(first == 0 && in_header == 1 && n2 + n3 + n4 + n5 == 6 && NEXT + 1 == NEXT);
    #define VALUE (7000 + __COUNTER__))")));
  EXPECT_TRUE(compiles_to(7001, testing_that("", "defined(__COUNTER__)")));
}

TEST_F(PreprocessingTest, CountsOnInAHeaderThatIsIncludedAgain) {
  scratch.write("src/id.h", "__COUNTER__,");
  scratch.write("src/outer.h", "#include \"id.h\"");
  scratch.write("src/guarded.h", "#ifndef G\n#define G\n__COUNTER__,\n#endif");
  EXPECT_TRUE(compiles_to(7004, write_main(R"(
    constexpr int ids[] = {
    #include "id.h"
    #include "outer.h"
    #include "outer.h"
    #include "guarded.h"
    #include "guarded.h"
    };
    static_assert(sizeof ids == 16 && ids[0] == 0 && ids[1] == 1 && ids[2] == 2 && ids[3] == 3);
    #define VALUE (7000 + __COUNTER__))")));
}

TEST_F(PreprocessingTest, CountsAnewInEachInclusionAndInAMacroThatIsPassedOn) {
  scratch.write("src/id.h", "+ __COUNTER__");
  EXPECT_TRUE(compiles_to(
      7003,
      write_main("#define H \"id.h\"\nconstexpr int VALUE = 7000\n#include H\n#include H\n#include H\n;")));
  EXPECT_TRUE(compiles_to(
      7001,
      write_main("#define ID(...) __COUNTER__\n#define BOTH(f) f(1) + f(1)\n#define VALUE 7000 + BOTH(ID)")));
}

TEST_F(PreprocessingTest, RestoresAMacroThatWasPushed) {
  EXPECT_TRUE(compiles_to(7001, write_main(R"cuda(
    #define ADD(a, b) a + b
    #pragma push_macro("ADD")
    #pragma push_macro("NEW")
    #undef ADD
    #define ADD(a, b) a - b
    #define NEW 1
    #pragma pop_macro("ADD")
    #pragma pop_macro("NEW")
    #pragma pop_macro("ADD")
    #ifndef NEW
    #define VALUE ADD(7000, 1)
    #endif)cuda")));
  EXPECT_TRUE(
      mentions(compile(write_main(R"cuda(_Pragma("pop_macro(\"A\")"))cuda")).error, {"only as a #pragma"}));
}

TEST_F(PreprocessingTest, KeepsNamesAsText) {
  const std::string text = "constexpr int size = sizeof R\"(\nusing namespace std;)\";\n#define VALUE size";
  EXPECT_TRUE(compiles_to(22, Source::text(storing_value("#include <type_traits>\n" + text))));
  EXPECT_TRUE(compiles_to(7001, Source::text(storing_value("#define VALUE 7001"), "a\n#error \"?\?/b.cu"),
                          {.flags = {"-lineinfo", "-std=c++14"}}));
  EXPECT_TRUE(
      compiles_to(7001, write_main("#if 0\n#include \"R\"\n#include A\\ \n#endif\n#define VALUE 7001")));
  EXPECT_TRUE(fails([&] { compile(write_main(""), {.defines = {{"A(x) 1 //", ""}}}); },
                    ErrorCode::invalid_argument, {"not a macro's name"}));
  EXPECT_TRUE(fails([&] { compile(write_main(""), {.flags = {"-Xptxas=-O3,@more.txt"}}); },
                    ErrorCode::invalid_argument, {"'@more.txt'"}));
}

TEST_F(PreprocessingTest, KeepsTheUsersVariablesAmongManyUnusedConstants) {
  std::string head = R"(
    __device__ int __flag = 5;
    namespace cuda { __device__ int mine; }
    template <class T> struct Box { using Inner = T; };
    template <class T> __device__ int gain_v = 3;
    template __device__ int gain_v<float>;
    template __device__ int gain_v<Box<Box<int>>::Inner>;
    template <int N> constexpr int unused_v = N;
    #define VALUE 1
  )";
  for (int i = 0; i < 100; ++i) {
    head += formatted("static_assert(unused_v<{0}> == {0});\n", i);
  }
  const WarmResult result = compile(write_main(head));
  ASSERT_TRUE(result.binary) << result.error;
  EXPECT_TRUE(mentions(result.binary->image, {"__flag", "4cuda4mine", "gain_vIfE", "gain_vI3Box"}));
  EXPECT_FALSE(contains(result.binary->image, "unused_v"));
}

TEST_F(PreprocessingTest, TakesCubsDevicePartsFromAProjectsOwnCccl) {
  const ProgramOptions program{.include_dirs = {scratch / "vendor"}};
  const Source source = write_main("#include <cub/cub.cuh>\n#include <cooperative_groups.h>");
  scratch.write("vendor/cub/cub.cuh", "for the host");
  scratch.write("vendor/cub/block/block_reduce.cuh", "the project's");
  scratch.write("vendor/cuda/std/type_traits", "");

  const compile::SourceTree tree = compile::read_source_tree(source, program);
  const auto has = [&](std::string_view text) {
    return std::ranges::any_of(tree.files, [&](const compile::SourceFile& it) { return *it.text == text; });
  };
  EXPECT_TRUE(has("the project's"));
  EXPECT_FALSE(has("for the host"));
  EXPECT_TRUE(tree.forwarding_headers.contains("cuda/std/type_traits"));
}

TEST_F(PreprocessingTest, FindsAHeaderAfterMacrosThatMultiply) {
  std::string head = "#if 0\n";
  for (int i = 0; i < 40; ++i) {
    head += formatted("#define M{0} M{1} M{1}\n#define M{0} M{1} x M{1}\n#include M{0}\n", i, i + 1);
  }
  scratch.write("src/v.h", "#define VALUE 7001");
  EXPECT_TRUE(compiles_to(7001, write_main(head + "#endif\n#define H \"v.h\"\n#include H")));
}

TEST_F(PreprocessingTest, HoldsReadingToTheLimitsOfACompile) {
  scratch.write("src/large.h", std::string(100'000, ' '));
  const Source source = write_main("#include \"large.h\"");
  EXPECT_TRUE(fails([&] { compile::read_source_tree(source, {}, {.memory = 100'000}); },
                    ErrorCode::compile_aborted, {"main.cu", "on memory"}));
  EXPECT_TRUE(fails([&] { compile::read_source_tree(source, {}, {.time = std::chrono::nanoseconds(1)}); },
                    ErrorCode::compile_aborted, {"main.cu", "timed out"}));
}

TEST_F(PreprocessingTest, ProgramsShareWhatTheyReadUnlessADefineChangesIt) {
  scratch.write("src/a.h", "// a");
  scratch.write("src/b.h", "// b");
  detail::SnapshotCache reader;
  const auto read = [&](const Source& source, const std::string& header, const std::string& size) {
    const ProgramOptions given{.defines = {{"HEADER", header}, {"SIZE", size}}};
    return reader.read(source, given, {"-DHEADER=" + header, "-DSIZE=" + size}, {});
  };

  const Source source = write_main("#include HEADER");
  const auto first = read(source, "\"a.h\"", "1");
  EXPECT_EQ(read(source, "\"a.h\"", "2"), first);
  EXPECT_EQ(*read(source, "\"b.h\"", "1")->tree().files.at(1).text, "// b");
  EXPECT_EQ(read(write_main("#include \"a.h\"", "src/other.cu"), "", "")->tree().files.at(1).text,
            first->tree().files.at(1).text);
}

}  // namespace
}  // namespace kiln::test
