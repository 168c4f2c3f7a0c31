// What a source reaches, and when its binary is made anew, seen through real compiles.
#include "support/fixture.hpp"

namespace kiln::test {
namespace {

class SourceTest : public RuntimeTest {
 protected:
  /// As a new process would.
  WarmResult compile(const Source& source, const ProgramOptions& program = {}) {
    Runtime fresh(options());
    return warm(fresh.program(source, program), {}, {.arch = "compute_90"}).results.at(0);
  }

  /// Whether the kernel was compiled just now, and stores `value`.
  testing::AssertionResult compiles_to(int value, const Source& source, const ProgramOptions& program = {}) {
    const WarmResult result = compile(source, program);
    if (result.outcome != WarmOutcome::compiled) {
      return testing::AssertionFailure() << "it was not compiled. " << result.error;
    }
    return mentions(result.binary->image, {", " + std::to_string(value) + ";"});
  }

  Source write_main(const std::string& includes, const fs::path& name = "src/main.cu") {
    return Source::file(scratch.write(name, includes + "\n__global__ void k(int* out) { *out = VALUE; }"));
  }

  /// Keeps the file's size and time.
  void edit_unnoticeably(const fs::path& name, std::string_view text) {
    const auto time = fs::last_write_time(scratch / name);
    ASSERT_EQ(fs::file_size(scratch / name), text.size());
    fs::last_write_time(scratch.write(name, text), time);
  }
};

TEST_F(SourceTest, RecompilesWhenAHeaderThreeIncludesDeepChanges) {
  const Source source = write_main("#include \"sub/a.h\"");
  scratch.write("src/sub/a.h", "#include \"b.h\"");
  scratch.write("src/sub/b.h", "#include \"../../c.h\"");
  scratch.write("c.h", "#define VALUE 7001");
  EXPECT_TRUE(compiles_to(7001, source));
  EXPECT_EQ(compile(source).outcome, WarmOutcome::cached);

  edit_unnoticeably("c.h", "#define VALUE 7002");
  EXPECT_TRUE(compiles_to(7002, source));

  scratch.write("src/unrelated.h", "#define VALUE 1");
  EXPECT_EQ(compile(source).outcome, WarmOutcome::cached);
}

TEST_F(SourceTest, RecompilesWhenAnAngleIncludeChangesOrIsShadowed) {
  const Source source = write_main("#include <value.h>");
  const ProgramOptions program{.include_dirs = {scratch / "first", scratch / "second"}};
  scratch.write("second/value.h", "#define VALUE 7001");
  EXPECT_TRUE(compiles_to(7001, source, program));

  edit_unnoticeably("second/value.h", "#define VALUE 7002");
  EXPECT_TRUE(compiles_to(7002, source, program));

  scratch.write("first/value.h", "#define VALUE 7003");
  EXPECT_TRUE(compiles_to(7003, source, program));
}

TEST_F(SourceTest, RecompilesWhenADefineOrFlagChanges) {
  const Source source = write_main("#ifndef VALUE\n#define VALUE (__cplusplus / 100)\n#endif");
  EXPECT_TRUE(compiles_to(7001, source, {.defines = {{"VALUE", "7001"}}}));
  EXPECT_TRUE(compiles_to(7002, source, {.defines = {{"VALUE", "7002"}}}));
  EXPECT_TRUE(compiles_to(2017, source, {.flags = {"-std=c++17"}}));
  EXPECT_TRUE(compiles_to(2020, source, {.flags = {"-std=c++20"}}));
}

TEST_F(SourceTest, RecompilesWhenAnOptionalHeaderAppears) {
  const Source source =
      write_main("#if __has_include(\"extra.h\")\n#define VALUE 7002\n#else\n#define VALUE 7001\n#endif");
  EXPECT_TRUE(compiles_to(7001, source));
  scratch.write("src/extra.h", "");
  EXPECT_TRUE(compiles_to(7002, source));
}

TEST_F(SourceTest, KnowsAHeaderByOneNameAndTellsNamesakesApart) {
  const Source source = write_main("#include \"a/h.h\"\n#include \"b/../a/h.h\"\n#define VALUE (a + b)");
  scratch.write("src/a/h.h", "#pragma once\n#include \"../b/h.h\"\nconstexpr int a = 7000;");
  scratch.write("src/b/h.h", "#pragma once\n#include \"../a/h.h\"\nconstexpr int b = 5;");
  EXPECT_TRUE(compiles_to(7005, source));
}

TEST_F(SourceTest, NeverLooksInTheWorkingDirectory) {
  scratch.write("value.h", "#define VALUE 1");
  const fs::path before = fs::current_path();
  fs::current_path(scratch.path());
  const WarmResult from_text = compile(Source::text("#include \"value.h\""));
  const WarmResult from_file = compile(write_main("#include \"value.h\""));
  fs::current_path(before);

  EXPECT_TRUE(mentions(from_text.error, {"source.cu(1)", "value.h"}));
  EXPECT_TRUE(mentions(from_file.error, {"main.cu(1)", "value.h"}));
}

TEST_F(SourceTest, ReadsAnEmbeddedFolder) {
  static constexpr std::array<EmbeddedFile, 3> folder = {{
      {"family/main.cu", "#include \"near.h\"\n__global__ void k(int* out) { *out = VALUE; }"},
      {"family/near.h", "#include \"common/far.h\""},
      {"common/far.h", "#define VALUE 7001"},
  }};
  EXPECT_TRUE(compiles_to(7001, Source::embedded(folder, "family/main.cu")));
  EXPECT_TRUE(
      fails([&] { compile(Source::embedded(folder, "other.cu")); }, ErrorCode::invalid_source, {"other.cu"}));
}

TEST_F(SourceTest, GivesOneBinaryWhateverTheLineEndingsOrByteOrderMark) {
  const auto with = [](const std::string& start, const std::string& newline) {
    return Source::text(start + "// comment" + newline + "__global__ void k(int* out) { *out = 7001; }" +
                        newline);
  };
  EXPECT_TRUE(compiles_to(7001, with("", "\n")));
  EXPECT_EQ(compile(with("\xEF\xBB\xBF", "\r\n")).outcome, WarmOutcome::cached);
  EXPECT_EQ(compile(with("", "\r")).outcome, WarmOutcome::cached);
}

TEST_F(SourceTest, SaysWhyItCannotReadASource) {
  const auto refused = [&](const fs::path& path, std::string_view reason) {
    return fails([&] { compile(Source::file(path)); }, ErrorCode::invalid_source, {path.string(), reason});
  };
  EXPECT_TRUE(refused(scratch / "absent.cu", "No such file"));
  EXPECT_TRUE(refused(scratch.path(), "Is a directory"));
  EXPECT_TRUE(refused(scratch.write("wide.cu", std::string("\xFF\xFEk\0", 4)), "UTF-16"));
}

TEST_F(SourceTest, RefusesAComputedIncludeOnlyWhereItIsReached) {
  EXPECT_TRUE(
      mentions(compile(write_main("#define H \"a.h\"\n#include H")).error, {"main.cu(2)", "spelled out"}));
  EXPECT_TRUE(mentions(compile(write_main("#include_next <a.h>")).error, {"main.cu(1)", "spelled out"}));
  EXPECT_TRUE(mentions(compile(write_main("#if __has_include(H)\n#endif\n#define VALUE 1")).error,
                       {"main.cu(1)", "spelled_out"}));
  EXPECT_TRUE(compiles_to(7001, write_main("#ifdef H\n#include H\n#endif\n#define VALUE 7001")));
}

TEST_F(SourceTest, CountsThePathOnlyWithLineInformation) {
  const ProgramOptions lines{.flags = {"-lineinfo"}};
  for (const char* const name : {"here/main.cu", "there/main.cu"}) {
    const WarmResult result = compile(write_main("#define VALUE 1", name), lines);
    ASSERT_EQ(result.outcome, WarmOutcome::compiled) << result.error;
    EXPECT_TRUE(mentions(result.binary->image, {(scratch / name).string()}));
  }
}

}  // namespace
}  // namespace kiln::test
