#include "ops/optim/list_test.hpp"

namespace kiln::test {
namespace {

class GpuListTest : public GpuTest {};

TEST_F(GpuListTest, ReachesEveryElementOfAHugeTensor) {
  if (runtime.devices().front().memory_bytes < 36ULL << 30U) {
    GTEST_SKIP() << "needs 36 GiB of device memory";
  }
  for (const std::int64_t size : {(1LL << 31) + 5, (1LL << 32) + 1}) {
    std::vector<DeviceBuffer<BFloat16>> buffers;
    std::vector<Tensor> tensors;
    for (int i = 0; i < 4; ++i) {
      tensors.emplace_back(buffers.emplace_back(runtime, size).data(), Dims(size));
      zero(runtime, buffers.back().data(), size * sizeof(BFloat16));
    }
    const std::array<std::int64_t, 4> places = {0, (1LL << 31) - 1, 1LL << 31, size - 1};
    const BFloat16 three(3.0F);
    for (const std::int64_t place : places) {
      copy(runtime, buffers[0].data() + place, &three, sizeof three);
    }

    // The gradients become 6, whose norm is 12, and Adam's first step is as long as its rate.
    Matrix norm(runtime, DType::f32, 1, 1);
    ops::scale(runtime, {tensors[0], tensors[0], 2});
    ops::list_norm(runtime, {tensors[0], norm.vector()});
    EXPECT_TRUE(norm.holds({12}));
    ops::adam(
        runtime,
        {.grads = tensors[0], .params = tensors[1], .m = tensors[2], .v = tensors[3], .step = 1, .lr = 0.5});
    ops::list_norm(runtime, {tensors[1], norm.vector()});
    EXPECT_TRUE(norm.holds({1}));
    for (const std::int64_t place : places) {
      BFloat16 p{};
      copy(runtime, &p, buffers[1].data() + place, sizeof p);
      runtime.synchronize();
      EXPECT_EQ(static_cast<float>(p), -0.5F) << place;
    }
  }
}

TEST_F(GpuListTest, AGraphReplaysStepsOnPreparedListsAndOnOthers) {
  std::mt19937 random(5);
  const std::vector values = {normal_values(random, 10000), normal_values(random, 7)};
  const std::vector zeros = {Values(10000), Values(7)};
  const Stream stream(runtime);
  std::vector<Values> results;
  for (const auto& [is_captured, prepared] : {std::pair(false, true), {true, true}, {true, false}}) {
    Tensors g(runtime, DType::bf16, values);
    Tensors p(runtime, DType::f32, values);
    Tensors m(runtime, DType::f32, zeros);
    Tensors v(runtime, DType::f32, zeros);
    DeviceBuffer<std::int32_t> count(runtime, std::vector{0});
    const ops::LambArgs args{.grads = g.list(runtime, prepared),
                             .params = p.list(runtime, prepared),
                             .m = m.list(runtime, prepared),
                             .v = v.list(runtime, prepared),
                             .step = ops::Step::counted_in({count.data(), {1}})};
    const Graph graph(runtime, stream, [&] { ops::lamb(runtime, args, stream); });
    for (int step = 0; step < 5; ++step) {
      is_captured ? graph.replay() : ops::lamb(runtime, args, stream);
    }
    stream.synchronize();
    EXPECT_EQ(count.to_vector().front(), 5);
    results.push_back(values_of(p.read()[0]));
  }
  EXPECT_EQ(results, std::vector(3, results[0]));
}

}  // namespace
}  // namespace kiln::test
