#include "core/text.hpp"
#include "platform/paths.hpp"
#include "support/source_test.hpp"

namespace kiln::test {
namespace {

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

TEST_F(SourceTest, TakesHeadersInMemoryAsADirectory) {
  const std::map<std::string, std::string> headers = {
      {"lib/a.h", "#pragma once\n#include \"b.h\"\nconstexpr int a = 7000;"},
      {"lib/b.h", "#pragma once\n#include \"../lib/a.h\"\n#include <top.h>\nconstexpr int b = TOP;"},
      {"./top.h", "#if __has_include(\"lib/b.h\") && !__has_include(\"b.h\")\n#define TOP 5\n#endif"}};
  const std::string text = storing_value("#include \"lib/a.h\"\n#include <lib/b.h>\n#define VALUE (a + b)");
  EXPECT_TRUE(compiles_to(7005, Source::text(text, "main.cu"), {.headers = headers}));

  scratch.write("include/top.h", "#error memory comes first");
  EXPECT_EQ(compile(Source::file(scratch.write("main.cu", text)),
                    {.include_dirs = {scratch / "include"}, .headers = headers})
                .outcome,
            WarmOutcome::cached);
  EXPECT_TRUE(fails([&] { compile(Source::text(text), {.headers = {{"/a.h", ""}}}); },
                    ErrorCode::invalid_argument, {"'/a.h'"}));
}

TEST_F(SourceTest, IncludeNextGoesOnWithTheNextDirectory) {
  scratch.write("first/climits", "#include_next <climits>\n#define VALUE (SECOND + SCHAR_MAX)");
  scratch.write("second/climits",
                "#if __has_include_next(<climits>)\n#include_next <climits>\n#endif\n#define SECOND 7000");
  EXPECT_TRUE(compiles_to(7127, write_main("#include <climits>"),
                          {.include_dirs = {scratch / "first", scratch / "second"}}));
}

TEST_F(SourceTest, GivesOneBinaryHoweverItsFilesWereSaved) {
  const auto wide = [](const std::string& text, bool big_endian) {
    std::string bytes;
    for (const char c : text) {
      bytes += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
    }
    return bytes;
  };
  const std::vector<std::function<std::string(std::string)>> ways = {
      [](const std::string& text) { return "\xEF\xBB\xBF" + replace_all(text, "\n", "\r\n"); },
      [](const std::string& text) { return replace_all(text, "\n", "\r") + '\x1a'; },
      [&](const std::string& text) { return "\xFF\xFE" + wide(replace_all(text, "\n", "\r\n"), false); },
      [&](const std::string& text) { return "\xFE\xFF" + wide(text, true); },
      [&](const std::string& text) { return wide(text, false); },
      [&](const std::string& text) { return wide(text, true); }};
  const auto saved = [&](const std::function<std::string(std::string)>& way) {
    scratch.write(u8"мои ядра/値 1.h", way("// comment\n#define VALUE 7001\n"));
    scratch.write(u8"мои ядра/a b.h", way("#include <cstdint>\n"));
    return Source::file(scratch.write(u8"мои ядра/核 α.cu",
                                      way(storing_value("// comment\n#include \"a b.h\"\n#include VALUES"))));
  };

  const ProgramOptions program{.defines = {{"VALUES", "\"値 1.h\""}}};
  EXPECT_TRUE(compiles_to(7001, saved(std::identity()), program));
  for (const auto& way : ways) {
    EXPECT_EQ(compile(saved(way), program).outcome, WarmOutcome::cached);
  }
  EXPECT_TRUE(compiles_to(7001, write_main("// caf\xE9\n#include \"..\\мои ядра\\値 1.h\" /* \xFF */")));
  EXPECT_TRUE(compiles_to(255, write_main("// a/*.h\n#define VALUE (unsigned char)\"\xFF\"[0]")));
}

TEST_F(SourceTest, SaysWhyItCannotUseASource) {
  const auto refused = [&](const fs::path& path, std::string_view reason) {
    return fails([&] { compile(Source::file(path)); }, ErrorCode::invalid_source, {path.string(), reason});
  };
  EXPECT_TRUE(refused(scratch / "absent.cu", "No such file"));
  EXPECT_TRUE(refused(scratch.path(), "Is a directory"));
  EXPECT_TRUE(refused(scratch.write("empty.cu", ""), "is empty"));
  EXPECT_TRUE(refused(scratch.write("blank.cu", "\xEF\xBB\xBF\r\n"), "is empty"));
  EXPECT_TRUE(
      refused(scratch.write("program.cu", read(built_program("kiln")).substr(0, 4096)), "is a binary file"));
  EXPECT_TRUE(refused(scratch.write("open.cu", "#include <cstdint> /* no end"), "ends within a comment"));
  fs::resize_file(scratch.write("huge.cu", ""), (64U << 20U) + 1);
  EXPECT_TRUE(refused(scratch / "huge.cu", "limit of 64 MiB"));
  EXPECT_TRUE(fails([&] { compile(Source::text(std::string((64U << 20U) + 1, ' '))); },
                    ErrorCode::invalid_source, {"limit of 64 MiB"}));
  EXPECT_TRUE(mentions(compile(Source::text("__device__ int n;")).error,
                       {"source.cu has no kernel", "no __global__ function"}));

  EXPECT_TRUE(
      mentions(compile(write_main("#include \"../program.cu\"")).error, {"program.cu is a binary file"}));
  EXPECT_TRUE(compiles_to(7001, write_main("#if 0\n#include \"../program.cu\"\n#endif\n#define VALUE 7001")));
}

TEST_F(SourceTest, LeavesStringsAsTheyAre) {
  EXPECT_TRUE(compiles_to(38, write_main("#include <type_traits>\nconstexpr int size = sizeof \"using "
                                         "namespace std; __has_include(x)\";\n#define VALUE size")));
}

TEST_F(SourceTest, CountsThePathOnlyWithLineInformation) {
  const ProgramOptions lines{.flags = {"-lineinfo"}};
  for (const char* const name : {"here/main.cu", "there/main.cu"}) {
    const WarmResult result = compile(write_main("#define VALUE 1", name), lines);
    ASSERT_EQ(result.outcome, WarmOutcome::compiled) << result.error;
    EXPECT_TRUE(mentions(result.binary->image, {portable_text_of(scratch / name)}));
  }
}

}  // namespace
}  // namespace kiln::test
