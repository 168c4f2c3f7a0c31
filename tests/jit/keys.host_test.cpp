// One rule: a change to anything that NVRTC would read or be told is a miss, and any other change is a hit.
#include <algorithm>
#include <functional>
#include <random>
#include <thread>

#include "cache/inventory.hpp"
#include "cache/store.hpp"
#include "compile/syntax/portability.hpp"
#include "core/format.hpp"
#include "cuda/toolkit_search.hpp"
#include "jit/binary_record.hpp"
#include "ops/common/shipped.hpp"
#include "support/nvrtc.hpp"
#include "support/process.hpp"
#include "support/source_test.hpp"

namespace kiln::test {
namespace {

/// Returns the key and the record of a cache's only entry.
std::pair<cache::Key, detail::BinaryRecord> only_record_in(const fs::path& root) {
  const cache::Key key = cache::take_inventory(root).entries.at(0).key;
  return {key, detail::read_record(root, key).value_or(detail::BinaryRecord())};
}

/// A project and a small toolkit of its own. The kernel stores the sum of a number from each input.
class KeysTest : public SourceTest {
 protected:
  KeysTest() {
    install_other_build(scratch / root / "toolkit/lib");
    const cuda::Version nvrtc = installed_nvrtc().version;
    write("toolkit/include/cuda.h",
          formatted("#define CUDA_VERSION {}\n", nvrtc.major * 1000 + nvrtc.minor * 10));
    write("toolkit/include/cccl/cuda/std/limits", "");
    write("toolkit/include/cuda_top.h", R"(#include "crt/near.h"
#include <cuda/deep.h>
#define PICKED <cuda/picked.h>
#include PICKED
#ifndef __CUDACC_RTC__
#include <cuda_host_only.h>
#endif
#if __has_include(<cuda_optional.h>)
#include <cuda_optional.h>
#endif)");
    write("toolkit/include/crt/near.h", "#include \"sibling.h\"");

    // Each of these headers has a term, unless it is absent or hidden by one that is found before it.
    for (const char* const file : {"toolkit/include/sibling.h", "toolkit/include/cccl/cuda/deep.h",
                                   "toolkit/include/cccl/cuda/picked.h", "project/near.h",
                                   "project/second/far.h", "project/split.h"}) {
      set_term(file);
    }
    write("project/main.cu", formatted(R"(#define SUM 0
#include <cuda_top.h>
#include "near.h"
#include <far.h>
#inc\
lude "spl\
it.h"
#ifndef optional
#define optional 0
#endif
__global__ void k(int* out) {{ *out = sibling + deep + picked + optional + near + far + split + DEFINED; }})"));
    terms["DEFINED"] = 0;
  }

  void write(const std::string& file, const std::string& text) {
    fs::last_write_time(scratch.write(fs::path(root) / file, text), fs::file_time_type());
  }

  /// Writes a header of the same size and time as before, with a number that was never used.
  void set_term(const std::string& file, std::string name = {}) {
    name = name.empty() ? fs::path(file).stem().string() : name;
    terms[name] = ++last_number;
    write(file, formatted("#define {} {}\n", name, last_number));
  }

  [[nodiscard]] RuntimeOptions with_toolkit() {
    RuntimeOptions given = options();
    given.nvrtc = scratch / root / "toolkit/lib";
    return given;
  }

  /// As a new process would.
  WarmResult look_up(const RuntimeOptions& given, bool check_only) {
    Runtime fresh(given);
    const fs::path project = scratch / root / "project";
    const Program program = fresh.program(Source::file(project / "main.cu"),
                                          {.defines = {{"DEFINED", std::to_string(terms["DEFINED"])}},
                                           .include_dirs = {project / "first", project / "second"},
                                           .flags = flags});
    return warm(program, {}, {.arch = "compute_90", .check_only = check_only}).results.at(0);
  }

  /// The same where the cache is a prebuilt directory.
  WarmOutcome as_prebuilt(bool has_toolkit) {
    RuntimeOptions given = with_toolkit();
    given.prebuilt = {cache};
    given.cache_dir = scratch / "empty";
    given.nvrtc = has_toolkit ? given.nvrtc : "none";
    return look_up(given, true).outcome;
  }

  testing::AssertionResult is_served(WarmOutcome expected) {
    const WarmResult result = look_up(with_toolkit(), false);
    if (result.outcome != expected) {
      return testing::AssertionFailure()
             << "the outcome is " << static_cast<int>(result.outcome) << result.error;
    }
    int sum = 0;
    for (const auto& [name, term] : terms) {
      sum += term;
    }
    return mentions(result.binary->image, {formatted(", {};", sum)});
  }

  std::string root = "tree";
  std::map<std::string, int> terms;
  int last_number = 10'000;
  std::vector<std::string> flags;
};

TEST_F(KeysTest, MissesIfAndOnlyIfTheCompilerWouldReadOrBeToldSomethingElse) {
  const auto edit = [&](const std::string& first, const std::string& second) {
    set_term(fs::exists(scratch / root / first) ? first : second);
  };
  const std::vector<std::function<void()>> that_matter = {
      [&] { set_term("project/near.h"); },
      [&] { set_term("project/split.h"); },
      [&] { edit("project/first/far.h", "project/second/far.h"); },
      [&] { set_term("project/first/far.h"); },
      [&] { edit("toolkit/include/crt/sibling.h", "toolkit/include/sibling.h"); },
      [&] { set_term("toolkit/include/crt/sibling.h"); },
      [&] { edit("toolkit/include/cuda/deep.h", "toolkit/include/cccl/cuda/deep.h"); },
      [&] { set_term("toolkit/include/cuda/deep.h"); },
      [&] { set_term("toolkit/include/cccl/cuda/picked.h"); },
      [&] { set_term("toolkit/include/cuda_optional.h", "optional"); },
      [&] { terms["DEFINED"] = ++last_number; },
      [&] { flags.push_back(formatted("-DUNUSED_{}", ++last_number)); },
      [&] { set_variable("NVRTC_APPEND_FLAGS", formatted("-DUNUSED_{}", ++last_number)); },
  };
  const auto rewrite = [&](const std::string& file) { write(file, read(scratch / root / file)); };
  const std::vector<std::function<void()>> that_do_not = {
      [&] { write("project/unrelated.h", std::to_string(++last_number)); },
      [&] { write("project/second/near.h", std::to_string(++last_number)); },
      [&] { write("toolkit/include/cuda_unrelated.h", std::to_string(++last_number)); },
      [&] { write("toolkit/include/cuda_host_only.h", std::to_string(++last_number)); },
      [&] { rewrite("toolkit/include/cuda_top.h"); },
      [&] { write("toolkit/include/crt/near.h", "#include \"sibling.h\""); },
      [&] { rewrite("project/main.cu"); },
      [&] { flags.emplace_back("-O3"); },
      [&] {
        // Windows cannot move a library that is loaded.
        if (!is_windows) {
          fs::rename(scratch / root, scratch / (root + "m"));
          root += 'm';
        }
      },
  };

  // Every change is made twice, in a seeded order.
  std::vector<std::size_t> order;
  for (std::size_t i = 0; i < 2 * (that_matter.size() + that_do_not.size()); ++i) {
    order.push_back(i / 2);
  }
  std::ranges::shuffle(order, std::mt19937(16));

  const ScopedEnvironment restored(Environment{{"NVRTC_APPEND_FLAGS", "-DUNUSED"}});
  ASSERT_TRUE(is_served(WarmOutcome::compiled));
  for (const std::size_t change : order) {
    SCOPED_TRACE(formatted("change {}", change));
    const bool matters = change < that_matter.size();
    (matters ? that_matter[change] : that_do_not[change - that_matter.size()])();

    ASSERT_EQ(as_prebuilt(true), matters ? WarmOutcome::missing : WarmOutcome::cached);
    ASSERT_TRUE(is_served(matters ? WarmOutcome::compiled : WarmOutcome::cached));
    ASSERT_EQ(as_prebuilt(false), WarmOutcome::cached);
  }
}

TEST_F(KeysTest, SeesAnEditOfAToolkitThatHasLainStill) {
  ASSERT_TRUE(is_served(WarmOutcome::compiled));

  // Stamps count only once they are too old for a file to change within the same tick.
  std::this_thread::sleep_for(std::chrono::milliseconds(2100));
  ASSERT_TRUE(is_served(WarmOutcome::cached));
  EXPECT_NE(only_record_in(cache).second.dependencies.toolkit_snapshots.at(0).stamps, "");
  set_term("toolkit/include/cccl/cuda/deep.h");
  std::this_thread::sleep_for(std::chrono::milliseconds(2100));
  EXPECT_TRUE(is_served(WarmOutcome::compiled));
}

TEST_F(KeysTest, APrebuiltEntryServesAMachineWithPartOfTheToolkit) {
  ASSERT_TRUE(is_served(WarmOutcome::compiled));
  fs::remove_all(scratch / root / "toolkit/include/cccl");
  EXPECT_EQ(as_prebuilt(true), WarmOutcome::cached);
  EXPECT_EQ(look_up(with_toolkit(), true).outcome, WarmOutcome::missing);
}

TEST_F(KeysTest, ALinkDependsOnTheHeadersOfEachOfItsSources) {
  const auto linker = cuda::find_linker(installed_nvrtc());
  if (!linker) {
    GTEST_SKIP() << "there is no nvJitLink";
  }
  link_or_copy(linker->library, scratch / root / "toolkit/lib" / linker->library.filename());

  const auto link = [&] {
    Runtime fresh(with_toolkit());
    const Source callee = Source::text("#include <cuda/deep.h>\n__device__ int f() { return deep; }", "f.cu");
    const Source caller = Source::text(storing_value("__device__ int f();\n#define VALUE f()"));
    return warm(fresh.program(caller, {.link = {callee}}), {}, {.arch = "compute_90"}).results.at(0);
  };
  EXPECT_EQ(link().outcome, WarmOutcome::compiled);
  EXPECT_EQ(link().outcome, WarmOutcome::cached);

  set_term("toolkit/include/cccl/cuda/deep.h");
  const WarmResult again = link();
  ASSERT_EQ(again.outcome, WarmOutcome::compiled) << again.error;
  EXPECT_TRUE(mentions(again.binary->image, {formatted(", {};", last_number)}));
}

TEST_F(KeysTest, ACheckOfPrebuiltDirectoriesIgnoresTheCheckersOwnCache) {
  ASSERT_TRUE(is_served(WarmOutcome::compiled));
  for (const fs::path& nvrtc : {scratch / root / "toolkit/lib", fs::path("none")}) {
    RuntimeOptions given = options();
    given.nvrtc = nvrtc;
    EXPECT_EQ(look_up(given, true).outcome, WarmOutcome::cached);
    given.prebuilt = {scratch / "empty"};
    EXPECT_EQ(look_up(given, true).outcome, WarmOutcome::missing);
  }
}

/// For entries as another system or another release of kiln would have written them.
class ForeignEntryTest : public SourceTest {
 protected:
  using Change = std::function<void(compile::Dependencies&)>;

  /// Compiles a source, changes what its entry says, and tells whether a machine without NVRTC is served it.
  bool is_served_after(const std::string& head, const Change& change) {
    fs::remove_all(cache);
    const Source source = Source::text(storing_value(head));
    EXPECT_EQ(compile(source).outcome, WarmOutcome::compiled);

    auto [key, record] = only_record_in(cache);
    change(record.dependencies);
    cache::Store(cache).write(key, encode_record(record.provenance, record.dependencies, record.binary));

    RuntimeOptions production = options();
    production.nvrtc = "none";
    Runtime fresh(production);
    return warm(fresh.program(source), {}, {.arch = "compute_90", .check_only = true}).complete();
  }
};

TEST_F(ForeignEntryTest, OfAnotherSystemServesOnlyATextThatCannotTell) {
  const Change other_system = [](auto& it) { it.system = is_windows ? "Linux" : "Windows"; };
  EXPECT_TRUE(is_served_after("#include <cstdint>\n#define VALUE sizeof(long long)", other_system));
  EXPECT_FALSE(is_served_after("#define VALUE sizeof(long)", other_system));
  EXPECT_TRUE(is_served_after("#define VALUE sizeof(long)", [](auto&) {}));
}

TEST_F(ForeignEntryTest, DependsOnTheImplicitHeaders) {
  const Change other_headers = [](auto& it) { std::ranges::reverse(it.preparation); };

  EXPECT_FALSE(is_served_after("#define VALUE INT8_MAX", other_headers));
  EXPECT_TRUE(is_served_after("#define VALUE std::numeric_limits<int>::max()", [](auto& it) {
    const auto headers = compile::unpack_headers(it.toolkit_snapshots.at(0).folders);
    EXPECT_EQ(std::ranges::count(headers, "cuda/std/limits", &compile::ToolkitHeader::name), 1);
  }));
}

TEST_F(ForeignEntryTest, OfTheFirstFormatServesOnlyWhereItsKeyWasComplete) {
  const Change first_format = [](auto& it) { it = {}; };
  EXPECT_TRUE(is_served_after("#include <cstdint>\n#define VALUE sizeof(std::uint32_t)", first_format));
  EXPECT_TRUE(
      is_served_after("#include <cmath>\nusing namespace std;\n#define VALUE std::sqrt(4.f)", first_format));
  EXPECT_FALSE(is_served_after("#define VALUE std::max(1, 2)", first_format));
  EXPECT_FALSE(is_served_after("#define VALUE sizeof(long)", first_format));
  EXPECT_EQ(compile(Source::text(storing_value("#define VALUE sizeof(long)"))).outcome, WarmOutcome::cached);
}

TEST(ShippedKernels, MeanTheSameOnLinuxAndWindows) {
  for (const EmbeddedFile& file : ops::shipped_files()) {
    EXPECT_EQ(compile::find_system_dependence(file.text), std::nullopt) << file.path;
  }
}

}  // namespace
}  // namespace kiln::test
