// Sources with host code beside their kernels, as they are written for nvcc.
#include <chrono>

#include "core/format.hpp"
#include "core/text.hpp"
#include "support/source_test.hpp"

namespace kiln::test {
namespace {

constexpr const char* usual_headers = R"(
#include <cuda_runtime.h>
#include <iostream>
#include <map>
#include <stdio.h>
#include <string>
#include <vector>
)";

class HostCodeTest : public SourceTest {
 protected:
  /// Says whether a kernel that stores `value` gets 7001 after these declarations.
  testing::AssertionResult gives_7001(const std::string& declarations, const std::string& value) {
    return compiles_to(7001,
                       Source::text(storing_value(usual_headers + declarations + "\n#define VALUE " + value)))
           << '\n'
           << declarations;
  }

  std::string error_of(const std::string& text) { return compile(Source::text(text)).error; }
};

TEST_F(HostCodeTest, OfEveryKindDoesNoHarm) {
  for (const char* const host : {
           "__global__ void other() {}\nint main() { other<<<1, 1>>>(); return cudaDeviceSynchronize(); }",
           "FILE* log_file = fopen(\"log\", \"w\");\nstatic std::map<int, std::string> names;",
           "class Timer { cudaEvent_t start_; std::string name_; public: Timer(); virtual ~Timer(); };\n"
           "Timer::Timer() : name_(\"a\") { cudaEventCreate(&start_); }\nTimer timer;",
           "template <class T> std::ostream& operator<<(std::ostream& out, const std::vector<T>& v) { return "
           "out; }",
           "#define DEFINE(name) void name() { try { throw 1; } catch (...) {} }\nDEFINE(a) DEFINE(b)",
           "extern \"C\" {\nvoid report(FILE* to);\nint count;\n}\n__host__ void f() { report(stderr); }",
           "#if 1\nvoid f(int n) {\n#else\nvoid f() {\n#endif\n  std::cout << R\"(})\" << '{'; }",
           "void f() { auto g = [] __device__(int) { return 1; }; cudaFree(nullptr); }",
           "typedef struct { FILE* file; } Log;\nnamespace a::b { Log make() { return {}; } }\nusing "
           "a::b::make;",
           "#include <torch/extension.h>\ntorch::Tensor run(torch::Tensor x) { return x; }\n"
           "PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def(\"run\", &run); }",
           "#include <ATen/cuda/CUDAContext.h>\n#include <c10/cuda/CUDAGuard.h>\nstatic __global__ void "
           "other() {}\n"
           "void f() { other<<<1, 1, 0, at::cuda::getCurrentCUDAStream()>>>(); }",
           "#include <cublas_v2.h>\ncublasHandle_t handle;\nvoid f() { cublasCreate(&handle); }",
       }) {
    EXPECT_TRUE(gives_7001(host, "7001"));
  }
}

TEST_F(HostCodeTest, LeavesWhatDeviceCodeUses) {
  EXPECT_TRUE(gives_7001("inline int plain(int n) { return n + 1; }\nconst int base = 7000;", "plain(base)"));
  EXPECT_TRUE(
      gives_7001("struct Pair { int a, b; __device__ int sum() const { return a + b; }\n"
                 "  void print() const { std::cout << a; } std::string name() const; };\n"
                 "std::string Pair::name() const { return \"\"; }",
                 "(Pair{7000, 1}.sum())"));
  EXPECT_TRUE(gives_7001("enum Mode { slow, fast = 7001 } current_mode;", "fast"));
  EXPECT_TRUE(gives_7001(
      "#define BOTH struct Size { enum { n = 7001 }; }; void show() { std::cout << 1; }\nBOTH", "Size::n"));
  EXPECT_TRUE(
      gives_7001("__host__ __device__ int f() {\n#ifdef __CUDA_ARCH__\nreturn 7001;\n#else\nreturn "
                 "std::string().size();\n#endif\n}",
                 "f()"));
}

TEST_F(HostCodeTest, StillTakesPartInLayoutsAndOverloads) {
  EXPECT_TRUE(
      gives_7001("struct Shape { virtual void show() { std::cout << 1; } int n; };", "6985 + sizeof(Shape)"));
  EXPECT_TRUE(gives_7001("double f(double) { throw 1; }\n__device__ char f(float);", "6993 + sizeof f(1.0)"));
}

TEST_F(HostCodeTest, StillGivesItsClassItsMethods) {
  EXPECT_TRUE(
      gives_7001("struct Shape { virtual void show(std::ostream&) = 0; };\n"
                 "struct Dot : Shape { void show(std::ostream&) override {} };",
                 "7000 + __is_abstract(Shape) + __is_abstract(Dot)"));
  EXPECT_TRUE(
      gives_7001("struct Row { std::vector<int> list(); };\n"
                 "template <class T> constexpr auto has(T* it) -> decltype(it->list(), 0) { return 1; }\n"
                 "constexpr int has(void*) { return 0; }",
                 "7000 + has((Row*)nullptr)"));
}

TEST_F(HostCodeTest, NeverLetsAnotherDeclarationTakeItsPlace) {
  for (const char* const text : {
           "const int n = 1;\nnamespace a { const int n = getpid(); __device__ int f() { return n; } "
           "}\n#define VALUE a::f()",
           "__device__ int t[4];\nnamespace a { char t[2]; __device__ int f() { return sizeof t; } "
           "}\n#define VALUE a::f()",
           "struct A { static const int n = 1; };\nstruct B : A { static const int n = SEEK_END; };\n#define "
           "VALUE B::n",
           "using T = int;\nnamespace a { using T = GLuint; __device__ int f() { return sizeof(T); } "
           "}\n#define VALUE a::f()",
           "template <class> constexpr int n = 1;\ntemplate <> constexpr int n<int> = SEEK_END;\n#define "
           "VALUE n<int>",
           "constexpr int f(long) { return 1; }\nconstexpr int f(int n) { return n ? 2 : ftell(stdin); "
           "}\n#define VALUE f(1)",
           "template <class, class = void> struct A {};\ntemplate <class T> struct A<T, "
           "std::enable_if_t<!std::is_same_v<T, std::string>>> { int n; };\n#define VALUE sizeof(A<int>)",
           "__device__ int f(long) { return 1; }\n__host__ __device__ int f(int, const std::string* = "
           "nullptr) { return 2; }\n#define VALUE f(1)",
           "__device__ int f(...) { return 1; }\ntemplate <class T, class = "
           "std::enable_if_t<!std::is_same_v<T, std::string>>> __host__ __device__ int f(T) { return 2; "
           "}\n#define VALUE f(1)",
       }) {
    const std::string error = error_of(storing_value(text));
    EXPECT_TRUE(contains(error, "source.cu(2)")) << text << '\n' << error;
  }
}

TEST_F(HostCodeTest, MayBeASpecializationForAClassOfTheHostButNotForAnAlias) {
  const auto specialized_for = [](const std::string& type) {
    return "#include <torch/extension.h>\n#include <unistd.h>\nusing Id = pid_t;\nusing Name = std::string;\n"
           "struct Job { std::string name; };\ntemplate <class> struct A { enum { n = 7001 }; };\n"
           "template <> struct A<" +
           type + "> { enum { n = 1 }; };";
  };
  for (const char* const type : {"std::string", "std::vector<int>", "at::Half", "Name", "Job"}) {
    EXPECT_TRUE(gives_7001(specialized_for(type), "A<int>::n"));
  }
  for (const char* const type :
       {"pid_t", "Id", "GLint", "std::mt19937::result_type", "decltype(std::string().size())",
        "std::streamsize", "std::vector<int>::value_type", "Name::size_type", "decltype(getpid())"}) {
    const std::string error =
        error_of(storing_value(usual_headers + specialized_for(type) + "\n#define VALUE A<int>::n"));
    EXPECT_TRUE(mentions(error, {"source.cu(14)"})) << type;
  }
}

TEST_F(HostCodeTest, MayTestTheMacrosOfAnEmptyHeaderButDeviceCodeMayNot) {
  const std::string head = "#include <torch/extension.h>\n#if TORCH_VERSION_MAJOR >= 2\n";
  for (const char* const host :
       {"void f() { cudaFree(0); }\n#else\nvoid f() { cudaFree(0); }\n#endif",
        "#include <ATen/ops/add.h>\n#endif", "template <class T> constexpr T helper(at::Tensor);\n#endif",
        "#define CHECK TORCH_CHECK\n#else\n#define CHECK AT_CHECK\n#endif\nvoid f() { CHECK(1); }"}) {
    EXPECT_TRUE(gives_7001(head + host, "7001"));
  }

  for (const char* const device : {
           "#define VALUE 7001\n#else\n#define VALUE 1\n#endif",
           "#define NEW\n#endif\n#ifdef NEW\n#define VALUE 7001\n#else\n#define VALUE 1\n#endif",
           "#pragma pack(1)\n#endif\nstruct S { char c; int n; };\n#define VALUE 6996 + sizeof(S)",
           "namespace a { using T = char; }\n#endif\nusing T = int;\nnamespace a { enum { n = sizeof(T) }; "
           "}\n#define VALUE 7000 + a::n",
           "const int n = 7001;\n#else\nconst int n = 1;\n#endif\n#define VALUE n",
           "__device__ int f(int) { return 7001; }\n#endif\n__device__ int f(long) { return 1; }\n#define "
           "VALUE f(1)",
           "#define NEW\n#endif\nenum { a = 7000,\n#ifdef NEW\nb,\n#endif\nc };\n#define VALUE c - 1",
       }) {
    const Source source = Source::text(storing_value(head + device));
    EXPECT_TRUE(mentions(compile(source).error, {"source.cu(2)", "-DTORCH_VERSION_MAJOR="})) << device;
    EXPECT_TRUE(compiles_to(7001, source, {.flags = {"-DTORCH_VERSION_MAJOR=2"}})) << device;
    EXPECT_EQ(compile(source, {.flags = {"-UTORCH_VERSION_MAJOR"}}).error, "") << device;
  }
}

TEST_F(HostCodeTest, NamesTheMacroOfAnEmptyHeaderThatDeviceCodeTests) {
  EXPECT_TRUE(
      mentions(error_of("#include <unistd.h>\n#if defined(_POSIX_VERSION)\n__global__ void k() {}\n#endif"),
               {"source.cu(2)", "-U_POSIX_VERSION "}));
}

TEST_F(HostCodeTest, IsAnErrorWithItsReasonWhereAKernelNeedsIt) {
  EXPECT_TRUE(mentions(error_of("int scale = 2;\n__global__ void k(int* out) { *out = scale; }"),
                       {"source.cu(2)", "`scale` is host code", "source.cu(1)"}));
  EXPECT_TRUE(mentions(error_of("#include <vector>\nstruct Job {\n  std::vector<int> sizes;\n  int n;\n};\n"
                                "__global__ void k(Job job, int* out) { *out = job.n; }"),
                       {"source.cu(3)", "vector"}));
  EXPECT_TRUE(
      mentions(error_of("__host__ int f() { return 1; }\n__global__ void k(int* out) { *out = f(); }"),
               {"`f` is host code", "`__host__`"}));
  EXPECT_TRUE(mentions(error_of("__global__ void k(int* out) { *out = ({ if (*out) return; 1; }); }"),
                       {"source.cu(1)", "cannot leave"}));
}

TEST_F(HostCodeTest, KeepsLineNumbersAndErrorsShowTheUsersLinesAndIncludes) {
  const std::string launcher = "void launch() {\n  cudaFree(0);\n}\n";
  EXPECT_TRUE(compiles_to(
      7005, Source::text(launcher +
                         "#define VALUE 7000 + __LINE__\n__global__ void k(int* out) { *out = VALUE; }")));

  scratch.write("src/outer.cuh", "\n#include \"inner.cuh\"");
  scratch.write("src/inner.cuh", launcher + "__device__ int f() { return __GNUC__ + misspelt; }");
  EXPECT_TRUE(mentions(compile(write_main("\n\n#include \"outer.cuh\"\n#define VALUE f()")).error,
                       {"inner.cuh(4)", "return __GNUC__ + misspelt;", "outer.cuh(2)", "main.cu(3)"}));
}

TEST_F(HostCodeTest, LeavesTheTemplatesThatOnlyItLaunchesListedAndReadyToBeNamed) {
  const Program program = runtime.program(Source::text(R"(
    struct Twice { __device__ int operator()(int n) const { return 2 * n; } };
    namespace ops { template <class F, int N = 1> static __global__ void map(int* x) { *x = F()(*x) + N; } }
    __global__ void plain() {}
    void launch(int* x) { ops::map<Twice><<<1, 1>>>(x); })"));
  const WarmResult whole = warm(program, {}, {.arch = "compute_90"}).results.at(0);
  ASSERT_EQ(whole.outcome, WarmOutcome::compiled) << whole.error;
  ASSERT_EQ(whole.binary->templates.size(), 1);
  EXPECT_TRUE(mentions(whole.binary->templates.front(), {"class F", "ops::map"}));
  EXPECT_TRUE(warm(program, {"ops::map<Twice>"}, {.arch = "compute_90"}).complete());
}

TEST_F(HostCodeTest, InALargeHeaderIsQuickToHide) {
  std::string chain = "void f0() { cudaFree(0); }\n";
  for (int i = 1; i < 20'000; ++i) {
    chain += formatted("void f{}() {{ f{}(); }}\n", i, i - 1);
  }
  EXPECT_TRUE(gives_7001(chain, "7001"));
}

TEST_F(HostCodeTest, PastALimitIsRefusedQuickly) {
  std::string doubling = "#define M0 x\n";
  for (int i = 1; i < 60; ++i) {
    doubling += formatted("#define M{0} M{1} M{1}\n", i, i - 1);
  }
  std::string nested;
  for (int i = 0; i < 100'000; ++i) {
    nested += "struct A {";
  }

  for (const std::string& text : {doubling + "M59", nested + std::string(100'000, '}'),
                                  std::string("#include \"source.cu\"\n#include \"source.cu\"")}) {
    const auto start = std::chrono::steady_clock::now();
    const std::string error = compile(Source::file(scratch.write("source.cu", text))).error;
    EXPECT_TRUE(mentions(error, {"source.cu", "nest"}));
    EXPECT_LT(std::chrono::steady_clock::now() - start, std::chrono::seconds(20));
  }
}

}  // namespace
}  // namespace kiln::test
