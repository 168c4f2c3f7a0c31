#include "compile/scan.hpp"

#include <random>

#include <gtest/gtest.h>

#include "compile/ptx_kernels.hpp"
#include "core/text.hpp"

namespace kiln::compile {
namespace {

std::string included_by(std::string_view text) {
  std::vector<std::string> names;
  const std::string code = blank_comments(text);
  for (const IncludeSite& site : find_includes(code)) {
    names.push_back(read_header_name(site.operand).value_or(HeaderName{"?", false}).path);
  }
  return join(names, " ");
}

TEST(Scan, FindsIncludesHoweverTheyAreSpaced) {
  EXPECT_EQ(included_by("#include \"a.h\"\n  #  include<b/c.h>\n/* */ # /* */ include /* */ \"d.h\""),
            "a.h b/c.h d.h");
  EXPECT_EQ(included_by("#include \\\n \"a.h\""), "a.h");
  EXPECT_EQ(included_by("#if __has_include ( <a.h> ) && __has_include(\"include/b.h\")"), "a.h include/b.h");
  EXPECT_EQ(included_by("#include HEADER\n#include_next <a.h>\n#if __has_include(HEADER)"), "? a.h ?");
}

TEST(Scan, SkipsWhatOnlyLooksLikeAnInclude) {
  EXPECT_EQ(included_by("// #include \"a.h\"\n/*\n#include \"b.h\"\n*/"), "");
  EXPECT_EQ(included_by("// continued \\\n#include \"a.h\""), "");
  EXPECT_EQ(included_by("auto s = R\"x(\n#include \"a.h\"\n)\"\n#include \"b.h\"\n)x\";"), "");
  EXPECT_EQ(included_by("int include = 1;\n#define include_all \"a.h\""), "");
}

TEST(Scan, IsNotThrownOffByQuotesAndSlashesInLiterals) {
  EXPECT_EQ(included_by("auto s = \"/*\\\"\"; char c = '\"';\n#include \"a.h\"\n// */"), "a.h");
  EXPECT_EQ(included_by("int n = 1'000; /*\n#include \"a.h\"\n*/\n#error don't\n#include \"b.h\""), "b.h");
}

TEST(Scan, FindsKernelsBehindTheirAttributes) {
  const auto kernels = find_kernel_declarations(R"(
    extern "C" __global__ void __launch_bounds__(128, (2)) plain(const float* x, Pair<int, int> p) {}
    template <class T> __global__ void generic(void);
    #define KERNEL __global__
    #define OTHER(x) x
    __device__ void helper() {})");

  ASSERT_EQ(kernels.size(), 2);
  EXPECT_EQ(kernels[0].name, "plain");
  EXPECT_EQ(kernels[0].parameters, (std::vector<std::string>{"const float* x", "Pair<int, int> p"}));
  EXPECT_FALSE(kernels[0].is_template);
  EXPECT_EQ(kernels[1].name, "generic");
  EXPECT_TRUE(kernels[1].parameters.empty());
  EXPECT_TRUE(kernels[1].is_template);
}

TEST(Scan, GivesOrderedSitesWithinAnyText) {
  const std::vector<std::string> pieces = {"#",          "include", "__has_include",
                                           "__global__", "(",       ")",
                                           "\"",         "<",       ">",
                                           "'",          "R\"",     "/*",
                                           "*/",         "//",      "\\",
                                           "\n",         " ",       "a",
                                           "{",          ";",       ".entry ",
                                           ".param",     "[",       ".b8"};
  std::mt19937 random(1);
  for (int trial = 0; trial < 5000; ++trial) {
    std::string text;
    for (auto left = random() % 16; left > 0; --left) {
      text += pieces[random() % pieces.size()];
    }

    const std::string code = blank_comments(text);
    ASSERT_EQ(code.size(), text.size()) << text;
    std::size_t end = 0;
    for (const IncludeSite& site : find_includes(code)) {
      ASSERT_TRUE(end <= site.begin && site.begin < site.end && site.end <= text.size()) << text;
      end = site.end;
    }
    ASSERT_NO_THROW(find_kernel_declarations(code)) << text;
    ASSERT_NO_THROW(read_ptx_kernels(text)) << text;
  }
}

}  // namespace
}  // namespace kiln::compile
