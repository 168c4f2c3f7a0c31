#include <kiln/ops/list_update.hpp>

#include "ops/optim/list_test.hpp"

namespace kiln::test {
namespace {

class GpuListTest : public GpuTest {};

/// Four bf16 tensors of zeros, of which only a few elements ever hold anything else.
class HugeLists {
 public:
  HugeLists(Runtime& runtime, std::int64_t size)
      : runtime_(runtime), places_{0, (1LL << 31) - 1, 1LL << 31, size - 1}, memory_(runtime, 4 * size) {
    zero(runtime, memory_.data(), memory_.size() * sizeof(BFloat16));
    for (int i = 0; i < 4; ++i) {
      tensors_.emplace_back(memory_.data() + i * size, Dims(size));
    }
  }

  const Tensor& operator[](int i) const { return tensors_.at(i); }

  void set(const std::array<float, 4>& values) {
    for (int i = 0; i < 4; ++i) {
      const BFloat16 value(values.at(i));
      for (const std::int64_t place : places_) {
        copy(runtime_, element(i, place), &value, sizeof value);
      }
      runtime_.synchronize();
    }
  }

  /// Whether those elements of a tensor are `value`, and by its norm no other is anything.
  [[nodiscard]] testing::AssertionResult holds(int i, float value) const {
    for (const std::int64_t place : places_) {
      BFloat16 got{};
      copy(runtime_, &got, element(i, place), sizeof got);
      runtime_.synchronize();
      if (static_cast<float>(got) != value) {
        return testing::AssertionFailure() << "element " << place << " is " << static_cast<float>(got);
      }
    }
    Matrix norm(runtime_, DType::f32, 1, 1);
    ops::list_norm(runtime_, {tensors_.at(i), norm.vector()});
    return norm.holds({2 * std::fabs(value)});
  }

 private:
  [[nodiscard]] BFloat16* element(int i, std::int64_t place) const {
    return static_cast<BFloat16*>(tensors_.at(i).data()) + place;
  }

  Runtime& runtime_;
  std::array<std::int64_t, 4> places_;
  DeviceBuffer<BFloat16> memory_;
  std::vector<Tensor> tensors_;
};

TEST_F(GpuListTest, EveryOperationReachesEveryElementOfAHugeTensor) {
  if (runtime.devices().front().memory_bytes < 36ULL << 30U) {
    GTEST_SKIP() << "needs 36 GiB of device memory";
  }
  for (const std::int64_t size : {(1LL << 31) + 5, (1LL << 32) + 1}) {
    HugeLists x(runtime, size);

    // From gradients of 3 and parameters of 1.
    const auto gives = [&]<class Args>(void (*operation)(Runtime&, const Args&, StreamRef),
                                       const std::type_identity_t<Args>& args, float expected) {
      x.set({3, 1, 0, 0});
      operation(runtime, args, {});
      return x.holds(1, expected);
    };
    Matrix norm(runtime, DType::f32, 1, 1);
    EXPECT_TRUE(gives(ops::scale, {.x = x[0], .y = x[1], .scale = 2}, 6));
    EXPECT_TRUE(gives(ops::axpby, {x[0], x[1], x[1], 2, -1}, 5));
    EXPECT_TRUE(gives(ops::cast, {x[0], x[1]}, 3));
    EXPECT_TRUE(gives(ops::clip_by_norm, {.grads = x[1], .scaling = {.max_norm = 0.5}}, 0.25));
    EXPECT_TRUE(gives(ops::sgd, {.grads = x[0], .params = x[1], .lr = 0.5}, -0.5));
    EXPECT_TRUE(gives(ops::adagrad, {.grads = x[0], .params = x[1], .v = x[3], .lr = 0.5}, 0.5));
    EXPECT_TRUE(
        gives(ops::adam, {.grads = x[0], .params = x[1], .m = x[2], .v = x[3], .step = 1, .lr = 0.5}, 0.5));
    EXPECT_TRUE(
        gives(ops::lamb, {.grads = x[0], .params = x[1], .m = x[2], .v = x[3], .step = 1, .lr = 0.5}, 0.5));
    EXPECT_TRUE(gives(ops::novograd,
                      {.grads = x[0],
                       .params = x[1],
                       .m = x[2],
                       .norms = norm.vector(),
                       .step = 1,
                       .lr = 1,
                       .bias_correction = 0,
                       .grad_averaging = false},
                      0.5));

    // Those that carry on from another's result.
    const ops::AdamArgs reversible{.grads = x[0],
                                   .params = x[1],
                                   .m = x[2],
                                   .v = x[3],
                                   .step = 1,
                                   .lr = 0.5,
                                   .beta1 = 0.5,
                                   .beta2 = 0.75,
                                   .reversible = true};
    EXPECT_TRUE(gives(ops::adam, reversible, 0.5));
    ops::adam_undo(runtime, reversible);
    EXPECT_TRUE(x.holds(1, 1));
    x.set({3, 1, 0, 0});
    ops::lamb_updates(runtime, {.grads = x[0],
                                .params = x[1],
                                .m = x[2],
                                .v = x[3],
                                .updates = x[0],
                                .update_norms = norm.vector(),
                                .step = 1,
                                .weight_decay = 0});
    ops::lamb_apply(runtime, {.updates = x[0],
                              .params = x[1],
                              .param_norms = norm.vector(),
                              .update_norms = norm.vector(),
                              .lr = 0.25});
    EXPECT_TRUE(x.holds(1, 0.75));
    ops::ListUpdate(runtime, {"twice", {{"p"}}, {}, "p *= 2;"}).run({.lists = {x[1]}});
    EXPECT_TRUE(x.holds(1, 1.5));
    ops::list_norm(runtime, {.x = x[1], .total_norm = norm.vector(), .norm_kind = ops::NormKind::max});
    EXPECT_TRUE(norm.holds({1.5}));

    x.set({3, INFINITY, 0, 0});
    const Tensor rest(static_cast<BFloat16*>(x[1].data()) + 1, {size - 1});
    for (const std::int64_t stride : {std::int64_t{1}, size - 2, size - 3}) {
      DeviceBuffer<std::int32_t> overflow(runtime, std::vector{0});
      ops::check_finite(runtime, {.x = rest, .stride = stride, .overflow = overflow.data()});
      EXPECT_EQ(overflow.to_vector().front(), stride != size - 3) << stride;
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
      is_captured ? graph.launch(stream) : ops::lamb(runtime, args, stream);
    }
    stream.synchronize();
    EXPECT_EQ(count.to_vector().front(), 5);
    results.push_back(values_of(p.read()[0]));
  }
  EXPECT_EQ(results, std::vector(3, results[0]));
}

TEST_F(GpuListTest, AGraphReadsARateAndAFlagOnTheDeviceAnew) {
  const Stream stream(runtime);
  const Tensors g(runtime, DType::f32, {{1}, {2}});
  const Tensors p(runtime, DType::f32, {{0}, {0}});
  DeviceBuffer<float> lr(runtime, 1);
  DeviceBuffer<std::int32_t> overflow(runtime, 1);
  const Graph graph(runtime, stream, [&] {
    ops::sgd(runtime, {.grads = g.views, .params = p.views, .lr = lr.view({1}), .skip = overflow.data()},
             stream);
  });
  for (const int step : {1, 2, 4}) {
    lr.write(std::vector{static_cast<float>(step)}, stream);
    overflow.write(std::vector{step == 2 ? 1 : 0}, stream);
    graph.launch(stream);
  }
  stream.synchronize();
  EXPECT_TRUE(p.holds({{-5}, {-10}}));
}

}  // namespace
}  // namespace kiln::test
