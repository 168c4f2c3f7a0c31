// What a kernel offers beside a launch with declared parameters.
#include "support/stand_in.hpp"

namespace kiln::test {
namespace {

/// Like CUDA's `__half2`, it has a copy constructor of its own.
struct alignas(4) HalfPair {
  Half x;
  Half y;

  HalfPair() = default;
  HalfPair(float first, float second) : x(first), y(second) {}
  HalfPair(const HalfPair& other) : x(other.x), y(other.y) {}  // NOLINT(modernize-use-equals-default)
};

static_assert(!std::is_trivially_copyable_v<HalfPair> && DeviceValue<HalfPair>);
static_assert(!DeviceValue<std::string> && !DeviceValue<std::exception>);
static_assert(!DeviceValue<Argument> && std::is_copy_constructible_v<Argument>);

class KernelHandleTest : public StandInTest {
 protected:
  Program program = runtime.program(Source::text(std::string(saxpy_source) + R"(
    namespace image {
    __constant__ float taps[4];
    static __device__ int calls[4];
    __global__ void blur(float* x) { *x = taps[++calls[0]]; }
    __global__ void blur(const int*) {}
    __global__ void blur(const float*) {}
    }
    template <class T> __global__ void pad(T*) {}
    template <class T> __global__ void pad(T*, int) {})"));
};

TEST_F(KernelHandleTest, ChoosesAmongOverloadsByWhatTheirPointersPointTo) {
  EXPECT_EQ(program.kernel<void(float*)>("image::blur").info().symbol, "_ZN5image4blurEPf");
  EXPECT_EQ(program.kernel<void(const float*)>("image::blur").info().symbol, "_ZN5image4blurEPKf");
  EXPECT_EQ(program.kernel<void(int*)>("image::blur").info().symbol, "_ZN5image4blurEPKi");
  EXPECT_TRUE(fails([&] { program.kernel<void(void*)>("image::blur").load(); }, ErrorCode::signature_mismatch,
                    {"several overloads", "_ZN5image4blurEPf"}));
  EXPECT_TRUE(fails([&] { program.kernel("image::blur").load(); }, ErrorCode::signature_mismatch,
                    {"several overloads"}));
  EXPECT_EQ(program.kernel("image::blur(const int*)").info().symbol, "_ZN5image4blurEPKi");
}

TEST_F(KernelHandleTest, ChoosesAmongOverloadedTemplatesByAListOfParameters) {
  EXPECT_TRUE(fails([&] { program.kernel<void(float*)>("pad", {type_of<float>()}).load(); },
                    ErrorCode::unknown_kernel, {"add the parameters to its name"}));
  EXPECT_EQ(program.kernel<void(float*)>("pad<float>(float*)").info().symbol, "_Z3padIfEvPT_");
  EXPECT_EQ(program.kernel<void(float*, int)>("pad<float>(float*, int)").info().symbol, "_Z3padIfEvPT_i");
}

TEST_F(KernelHandleTest, TakesAListOfArgumentsThatOutlivesItsValues) {
  float element = 0;
  const int n = 9;
  std::vector<Argument> arguments = {2.5F, nullptr, &element};
  arguments.emplace_back(&n, sizeof n, ParameterKind::unknown);
  machine.on_launch = [&](const stand_in::Launch& launch) {
    EXPECT_EQ(launch.argument<float>(0), 2.5F);
    EXPECT_EQ(launch.argument<float*>(1), nullptr);
    EXPECT_EQ(launch.argument<float*>(2), &element);
    EXPECT_EQ(launch.argument<int>(3), 9);
  };

  const Kernel<> saxpy = program.kernel("saxpy", {DType::f32});
  saxpy.launch({}, arguments);
  saxpy.launch({}, {2.5F, nullptr, &element, 9});
  EXPECT_EQ(machine.launches, 2);
}

TEST_F(KernelHandleTest, ChecksAListOfArgumentsAtEveryLaunch) {
  const Kernel<> fill = program.kernel("fill");
  const auto refused = [&](const std::vector<Argument>& arguments, std::string_view reason) {
    return fails([&] { fill.launch({}, arguments); }, ErrorCode::signature_mismatch, {"fill: ", reason});
  };
  fill.launch({}, {nullptr, 1});
  EXPECT_TRUE(
      refused({nullptr, 1.0F}, "argument 2 is given as float (4 bytes), but the kernel takes int (4 bytes)"));
  EXPECT_TRUE(refused({nullptr, 1LL}, "argument 2 is given as long long (8 bytes)"));
  EXPECT_TRUE(refused({nullptr}, "argument 2 is not given"));
  EXPECT_TRUE(refused({nullptr, 1, 2}, "takes only 2"));
  EXPECT_EQ(machine.launches, 1);
}

TEST_F(KernelHandleTest, TakesAListOfHundredsOfArguments) {
  std::string parameters = "int";
  std::vector<Argument> arguments = {0};
  for (int i = 1; i < 300; ++i) {
    parameters += ", int";
    arguments.emplace_back(i);
  }
  machine.on_launch = [](const stand_in::Launch& launch) { EXPECT_EQ(launch.argument<int>(299), 299); };
  runtime.program(Source::text("__global__ void k(" + parameters + ") {}")).kernel("k").launch({}, arguments);
  EXPECT_EQ(machine.launches, 1);
}

TEST_F(KernelHandleTest, TakesAStructThatIsNotTriviallyCopyable) {
  const Program pairs = runtime.program(Source::text(R"(
    #include <cuda_fp16.h>
    __device__ __half2 last;
    __global__ void put(__half2 value, __half2* out) { *out = last = value; })"));
  const HalfPair pair(1, 2);
  DeviceBuffer<HalfPair> out(runtime, {pair});
  machine.on_launch = [](const stand_in::Launch& launch) {
    EXPECT_EQ(launch.argument<std::uint32_t>(0), 0x4000'3c00);
  };

  pairs.kernel<void(HalfPair, HalfPair*)>("put").launch({}, pair, out.data());
  pairs.kernel("put").launch({}, {pair, out.data()});
  EXPECT_EQ(machine.launches, 2);
  EXPECT_EQ(static_cast<float>(out.to_vector().at(0).y), 2);

  const auto last = pairs.kernel("put").variable<HalfPair>("last");
  last.set(pair);
  EXPECT_EQ(static_cast<float>(last.get().y), 2);
}

TEST_F(KernelHandleTest, FindsVariablesByTheirNamesInCubinsAndPtx) {
  machine.gpus = {90, 990};  // of which the last is unknown, and gets PTX
  for (const StreamRef stream : {StreamRef::legacy(0), StreamRef::legacy(1)}) {
    const auto blur = program.kernel<void(float*)>("image::blur");
    const Variable<float> taps = blur.variable<float>("image::taps", stream);
    taps.write(std::vector{1.0F, 2.0F});
    blur.variable<int>("::image::calls", stream).set(7);

    EXPECT_EQ(taps.size(), 4);
    EXPECT_EQ(program.kernel("fill").variable<float>("image::taps", stream).get(stream), 1.0F);
    EXPECT_EQ(program.kernel("saxpy<float>").variable<float>("image::taps", stream).get(stream), 0.0F);
    EXPECT_EQ(blur.variable<int>("image::calls", stream).get(stream), 7);
  }
}

TEST_F(KernelHandleTest, RefusesAVariableThatIsUnknownOrOfAnotherSize) {
  const Kernel<> fill = program.kernel("fill");
  EXPECT_TRUE(fails([&] { std::ignore = fill.variable<float>("taps"); }, ErrorCode::unknown_variable,
                    {"'taps'", "Did you mean 'image::taps'"}));
  EXPECT_TRUE(fails([&] { std::ignore = fill.variable<std::array<float, 3>>("image::taps"); },
                    ErrorCode::invalid_argument, {"16 bytes", "12"}));
  EXPECT_TRUE(fails([&] { fill.variable<float>("image::taps").write(std::vector<float>(5)); },
                    ErrorCode::invalid_argument, {"5 elements", "has 4"}));
}

TEST_F(KernelHandleTest, FindsTheBlockThatKeepsTheMostThreadsResident) {
  const Kernel<> fill = program.kernel("fill");
  const Occupancy best = fill.occupancy();
  EXPECT_EQ(std::tie(best.block, best.blocks_per_multiprocessor), std::tuple(768, 2));
  EXPECT_EQ(best.grid, 2 * runtime.devices().front().multiprocessors);
  EXPECT_EQ(fill.occupancy({.block = 100}).blocks_per_multiprocessor, 15);

  const Occupancy bound = fill.occupancy({.shared_bytes = 1024, .shared_bytes_per_thread = 512});
  EXPECT_EQ(std::tie(bound.block, bound.shared_bytes), std::tuple(448, 1024 + 448 * 512));
  EXPECT_TRUE(fails([&] { std::ignore = fill.occupancy({.shared_bytes_per_thread = ~std::size_t{0}}); },
                    ErrorCode::invalid_launch, {"no block fits"}));
  EXPECT_TRUE(fails([&] { std::ignore = fill.occupancy({.block = -1}); }, ErrorCode::invalid_launch, {"-1"}));
}

TEST_F(KernelHandleTest, ExplainsCooperativeAndClusterLaunchesThatCannotRun) {
  machine.gpus = {90, 80};
  machine.on_launch = [](const stand_in::Launch& launch) {
    EXPECT_EQ(launch.config.attrs[0].id, CU_LAUNCH_ATTRIBUTE_COOPERATIVE);
  };
  machine.launch_result = CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
  const Fill fill = fill_of(runtime);
  EXPECT_TRUE(fails([&] { fill.launch({.grid = 9999, .block = 1024, .cooperative = true}, nullptr, 0); },
                    ErrorCode::invalid_launch,
                    {"9999 blocks", "at most " + std::to_string(runtime.devices().front().multiprocessors)}));
  EXPECT_TRUE(
      fails([&] { fill.launch({.grid = 2, .cluster = 2, .stream = StreamRef::legacy(1)}, nullptr, 0); },
            ErrorCode::invalid_launch, {"from sm_90 on"}));
}

}  // namespace
}  // namespace kiln::test
