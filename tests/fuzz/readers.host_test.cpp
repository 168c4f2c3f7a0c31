#include <random>

#include "fuzz/targets.hpp"
#include "platform/system.hpp"
#include "support/fixture.hpp"

namespace kiln::test {
namespace {

class ReadersTest : public RuntimeTest {
 protected:
  /// Runs `reader` on mutations of `valid`, of which it must take some and refuse others.
  void mutate(bool (*reader)(std::string_view), const std::string& valid, int trials = 3000) {
    ASSERT_TRUE(reader(valid));
    int taken = 0;
    for (int trial = 0; trial < trials; ++trial) {
      std::string bytes = valid;
      for (std::size_t changes = 1 + below(4); changes > 0 && !bytes.empty(); --changes) {
        change(bytes);
      }
      taken += reader(bytes) ? 1 : 0;
    }
    EXPECT_GT(taken, 0);
    EXPECT_LT(taken, trials);
  }

  std::shared_ptr<const Binary> compiled(const std::string& arch) {
    return warm(runtime.program(Source::text(saxpy_source)), {"saxpy<float>"}, {.arch = arch})
        .results.at(0)
        .binary;
  }

 private:
  std::size_t below(std::size_t bound) { return random_() % bound; }

  void change(std::string& bytes) {
    const std::size_t at = below(bytes.size());
    switch (below(5)) {
      case 0:
        bytes[at] = static_cast<char>(random_());
        break;
      case 1:
        bytes.replace(at, 8, 8, '\xff');
        break;
      case 2:
        bytes.erase(at, 1 + below(20));
        break;
      case 3:
        bytes.insert(at, bytes.substr(below(bytes.size()), below(40)));
        break;
      default:
        bytes.resize(below(4) == 0 ? at : bytes.size());
    }
  }

  std::mt19937 random_{7};
};

TEST_F(ReadersTest, OfEntriesSurviveSeededMutations) {
  const Binary binary{"image", compiled("9.0")->kernels, ""};
  mutate(fuzz::entry,
         detail::encode_record({"0.1.0", {"k.cu"}, {"digest"}, {"-DA=1"}, {"k<1>"}},
                               {"13.0",
                                "build",
                                "Linux",
                                "id",
                                "digest",
                                {{compile::pack_headers({{"a/b.h", "digest", true}}), "stamps"}}},
                               binary));
}

TEST_F(ReadersTest, OfCubinsAndPtxSurviveSeededMutations) {
  mutate(fuzz::cubin, compiled("9.0")->image);
  mutate([](std::string_view ptx) { return !fuzz::cubin(ptx) && compile::read_ptx_kernels(ptx).size() == 2; },
         compiled("compute_90")->image);
}

TEST_F(ReadersTest, OfWhatARemoteCacheSendsSurviveSeededMutations) {
  if (platform::is_windows) {
    GTEST_SKIP() << "needs libsodium";
  }
  const auto key = remote::SecretKey::generate("ci");
  mutate(fuzz::remote,
         remote::pack({remote::seal({"request", "sm_90a", "cuda-13.0-00", "<Code>Payload</Code>"}, key),
                       remote::seal({"other", "", "", "\n[default]\naws_session_token = a\n"}, key)}));
}

TEST_F(ReadersTest, OfManifestsSurviveSeededMutations) {
  mutate(fuzz::manifest, R"(// a comment
    {"version": 1, "ops": [{"op": "rope", "dtype": ["BF16", "f32"], "features": "64", "cached": true},],
     "programs": [{"source": "a\b.cu", "kernels": "k<1>", "defines": {"N": 4}, "arch": ["9.0"], "flags": ["-w"]},
                  {"text": {"hex": "ff00"}}, {"source": "k.cu", "files": {"k.cu": "\u00e9"}}] /* the end */ })");
}

TEST_F(ReadersTest, OfSourcesSurviveSeededMutations) {
  mutate(fuzz::source, R"(#pragma once
#define S(x) #x
#define HAS(x) __has_include(x)
#define ID(...) __COUNTER__ __VA_ARGS__
#if HAS("a") && __has_include(S(a)) && !defined(__CUDACC_RTC__)
#include S(a)
%:include_next <a>
#endif
#define L long
typedef L A; using B = A;
__global__ void k(B n) { ID(1'0) + sizeof __TIME__; })");
}

TEST_F(ReadersTest, OfHostCodeSurviveSeededMutations) {
  mutate(fuzz::preparation, R"(#define CHECK(call) do { if (call) throw __COUNTER__; } while (0)
#if defined(__GNUC__) && 1 + 2 * 3 > 'a' ? 0 : 1
namespace a::b { struct Log : Base<int, 2> { FILE* file; Log() : file{0} {} virtual ~Log(); int operator()(); }; }
#endif
template <class T = A<(1 > 2)>> __global__ void k(T* x) { *x = ({ isnan(*x); }) ?: (float2){1, 2}.x; }
extern "C" { enum E { e } v; typedef int (*F)(int); }
int main() try { CHECK(cudaFree(0)); k<<<1, 1>>>(R"x(})x"); } catch (...) {})",
         600);
}

TEST_F(ReadersTest, OfFatbinsSurviveSeededMutations) {
  // This is a header, and one entry of eight bytes for sm_90.
  std::string fatbin(16 + 64 + 8, '\0');
  fatbin.replace(0, 9, "\x50\xed\x55\xba\x01\0\x10\0\x48", 9);
  fatbin.replace(16, 9, "\x02\0\x01\x01\x40\0\0\0\x08", 9);
  fatbin[16 + 28] = 90;
  mutate(fuzz::fatbin, fatbin);
}

TEST_F(ReadersTest, OfIncludesSurviveSeededMutations) {
  mutate(fuzz::scanner,
         "/* a */ #include \"a.h\" // b\n__global__ void k(long n, Pair<int, int> p) { 'c'; }");
  mutate(fuzz::scanner,
         "auto s = R\"x(\n#include <a>)x\";\n%:if __has_in\\\nclude(<b>) && defined __has_include");
}

TEST_F(ReadersTest, OfSafetensorsSurviveSeededMutations) {
  mutate(fuzz::safetensors,
         R"({"__metadata__":{"format":"pt"},"weight":{"dtype":"F16","shape":[2,3],"data_offsets":[8,20]},)"
         R"("step":{"dtype":"I64","shape":[],"data_offsets":[0,8]}})");
}

TEST_F(ReadersTest, OfMacrosSurviveSeededMutations) {
  mutate(fuzz::macros, "P(K, 1)\nS(...) #__VA_ARGS__\nJ(a, b) S(a##b.h)\nP(a, b) J(a, b)\nK fast\nK <K>");
}

TEST_F(ReadersTest, FindTheKernelsOfEveryTargetsCubinButNotOfACutOne) {
  for (const WarmResult& result :
       warm(runtime.program(Source::text(saxpy_source)), {}, {.arch = "all"}).results) {
    const std::string_view image = result.binary->image;
    EXPECT_EQ(compile::read_cubin_kernels(image), std::vector<std::string_view>{"fill"}) << result.target;
    EXPECT_EQ(compile::read_cubin_kernels(image.substr(0, image.size() - 64)), std::nullopt) << result.target;
  }
}

}  // namespace
}  // namespace kiln::test
