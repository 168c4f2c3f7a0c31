#include "manifest/document.hpp"

#include <algorithm>
#include <random>

#include "core/text.hpp"
#include "support/errors.hpp"

namespace kiln::test {
namespace {

constexpr const char* canonical = R"({
  "version": 1,
  "ops": [
    {"op": "rms_norm", "dtype": "bf16", "cols": [4096, 8192], "weight": false}
  ],
  "programs": [
    {"source": "é😀/new/saxpy.cu", "kernels": ["saxpy<float>"], "defines": {"UNROLL": "4"}}
  ]
}
)";

std::string rewritten(std::string_view text) {
  return write_document(manifest::read_document(text, "app.json"));
}

std::string as_utf16(const std::string& text, bool is_big_endian) {
  std::u16string units;
  for (const char c : replace_all(text, "é😀", "\1")) {
    units += c == '\1' ? u"é😀" : std::u16string(1, static_cast<char16_t>(c));
  }
  std::string bytes;
  for (const char16_t unit : units) {
    bytes += {static_cast<char>(is_big_endian ? unit >> 8 : unit),
              static_cast<char>(is_big_endian ? unit : unit >> 8)};
  }
  return bytes;
}

testing::AssertionResult refused(const std::string& text, std::initializer_list<std::string_view> parts) {
  return fails([&] { rewritten(text); }, ErrorCode::invalid_manifest, parts);
}

TEST(ManifestDocument, ReadsWhatEditorsAndShellsSave) {
  const std::string text = canonical;
  for (const std::string& saved : {
           text,
           "\xEF\xBB\xBF" + text,
           replace_all(text, "\n", "\r\n"),
           replace_all(text, "\n", "\r") + '\x1a',
           as_utf16(text, false),
           as_utf16(text, true),
           "\xFF\xFE" + as_utf16(replace_all(text, "\n", "\r\n"), false),
           "\xFE\xFF" + as_utf16(text, true),
           replace_all(replace_all(text, "]", " ,\n]"), "}", ",}"),
           replace_all(replace_all(text, "4096", "\"4096\""), "\"4\"", "4"),
           replace_all(text, "\"version\": 1", R"("version": "1")"),
           replace_all(text, "\"version\": 1,", ""),
           replace_all(text, "[\"saxpy<float>\"]", "\"saxpy<float>\""),
           replace_all(text, "/", "\\\\"),
           replace_all(text, "/", "\\"),
       }) {
    EXPECT_EQ(rewritten(saved), text) << saved;
  }
}

TEST(ManifestDocument, ReadsPathsThatEndInABackslash) {
  const auto document = manifest::read_document(
      R"({"programs": [{"source": "k.cu", "include_dirs": ["..\inc\", "two\"]}]})", "app.json");
  EXPECT_EQ(document.programs.at(0).include_dirs, (std::vector<std::string>{"../inc/", "two/"}));
}

TEST(ManifestDocument, KeepsCommentsButFindsNoneInStrings) {
  const std::string commented =
      replace_all(canonical, "false}", "false}, // caf\xE9\r /* \"one\n two\" */ # three");
  EXPECT_EQ(rewritten(commented), "// caf\xE9\n/* \"one\n two\" */\n# three\n" + std::string(canonical));

  const auto document = manifest::read_document(R"({"programs": [{"text": "// \" /* ,] #"}]})", "app.json");
  EXPECT_EQ(document.programs.at(0).text, "// \" /* ,] #");
}

TEST(ManifestDocument, NamesTheLineThePlaceAndTheNearestWord) {
  EXPECT_TRUE(refused(replace_all(canonical, "kernels", "kernals"),
                      {"app.json:7: programs[0].kernals", "Did you mean 'kernels'?"}));
  EXPECT_TRUE(refused(replace_all(canonical, "\"ops\"", "\"Opps\""), {"app.json:3", "Did you mean 'ops'?"}));
  EXPECT_TRUE(
      refused(replace_all(canonical, "8192", "null"), {"app.json:4: ops[0].cols[1]", "must be a string"}));
  EXPECT_TRUE(refused(replace_all(canonical, "weight", "cols"), {"app.json:4", "'cols' stands twice"}));
  EXPECT_TRUE(refused(replace_all(canonical, "],\n", "]\n"), {"app.json:6", "not JSON"}));
  EXPECT_TRUE(refused(R"({"version": 2, "novelty": 1})", {"version: this is 2", "later kiln"}));
  EXPECT_TRUE(refused(R"({"ops": [{"dtype": "f32"}]})", {"ops[0]", "needs \"op\""}));
  EXPECT_TRUE(refused(R"({"ops": [{"op": "rope", "dtype": []}]})", {"ops[0].dtype", "empty"}));
  EXPECT_TRUE(refused(R"({"programs": [{"kernels": "k"}]})", {"programs[0]", "needs \"source\""}));
  EXPECT_TRUE(refused(R"({"programs": [{"source": "a", "files": {"b": ""}}]})", {"must name one of them"}));
  EXPECT_TRUE(refused("[]", {"must be an object"}));
  EXPECT_TRUE(refused(" \n", {"empty"}));
  EXPECT_TRUE(refused("{}\n/* no end", {"app.json:2", "no end"}));
  EXPECT_TRUE(refused(std::string("{}  \0{}", 7), {"null bytes"}));
}

TEST(ManifestDocument, RefusesWhatIsPastItsLimits) {
  EXPECT_TRUE(refused(std::string(manifest::max_file_bytes, ' ') + "{}", {"at most 16 MiB"}));
  EXPECT_TRUE(refused(std::string(1'000'000, '['), {"at most 16 deep"}));
  EXPECT_TRUE(
      refused('[' + replace_all(std::string(1'000'000, '0'), "0", "0,") + ']', {"at most 1000000 values"}));
}

TEST(ManifestDocument, WritesSeededEntriesInOneOrderAndReadsThemBack) {
  std::mt19937 random(3);
  const auto any_bytes = [&] {
    std::string bytes(random() % 12, ' ');
    std::ranges::generate(bytes,
                          [&] { return static_cast<char>(random() % (random() % 4 == 0 ? 256 : 128)); });
    return bytes;
  };

  for (int trial = 0; trial < 200; ++trial) {
    manifest::Document document;
    for (int i = 0; i < 6; ++i) {
      document.ops.push_back({"op", {{"cols", {std::to_string(random() % 4)}}}});
      document.programs.push_back(
          {.source = std::to_string(i), .text = any_bytes(), .defines = {{"A", any_bytes()}}});
    }
    const std::string text = write_document(document);

    const manifest::Document back = manifest::read_document(text, "app.json");
    for (std::size_t i = 0; i < document.programs.size(); ++i) {
      ASSERT_EQ(back.programs.at(i).text, document.programs[i].text);
      ASSERT_EQ(back.programs.at(i).defines, document.programs[i].defines);
    }
    std::ranges::shuffle(document.ops, random);
    std::ranges::shuffle(document.programs, random);
    document.ops.push_back(document.ops.front());
    ASSERT_EQ(write_document(document), text);
  }
}

TEST(ManifestDocument, JoinsProgramsThatDifferOnlyInTheirKernels) {
  EXPECT_TRUE(mentions(rewritten(R"({"programs": [{"source": "k.cu", "kernels": ["b"]}, {"source": "k.cu"},
                                                  {"source": "k.cu", "kernels": ["a", "b"]}]})"),
                       {R"({"source": "k.cu", "kernels": ["a", "b"]})", R"({"source": "k.cu"})"}));
}

}  // namespace
}  // namespace kiln::test
