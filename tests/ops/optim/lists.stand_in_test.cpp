#include <fstream>

#include <kiln/ops/list_update.hpp>
#include <kiln/ops/optim.hpp>
#include <kiln/ops/sparsity.hpp>

#include "support/stand_in.hpp"

namespace kiln::test {
namespace {

using ListCallTest = StandInTest;

/// A list of tensors of 4 floats.
struct SmallTensors {
  SmallTensors(Runtime& runtime, int count, StreamRef stream = {})
      : memory(runtime, std::size_t{4} * count, stream),
        views(views_of(memory)),
        list(runtime, views, stream) {}

  static std::vector<Tensor> views_of(DeviceBuffer<float>& memory) {
    std::vector<Tensor> views;
    for (std::size_t start = 0; start < memory.size(); start += 4) {
      views.emplace_back(memory.data() + start, Dims(4));
    }
    return views;
  }

  DeviceBuffer<float> memory;
  std::vector<Tensor> views;
  ops::TensorList list;
};

TEST_F(ListCallTest, WhatMustWaitIsRefusedDuringACapture) {
  SmallTensors tensors(runtime, 4);
  machine.is_capturing = true;
  EXPECT_TRUE(fails([&] { ops::TensorList(runtime, tensors.views); }, ErrorCode::invalid_argument,
                    {"TensorList", "being captured"}));
  EXPECT_TRUE(fails([&] { ops::search_permutation(runtime, {tensors.memory.view({2, 8})}); },
                    ErrorCode::invalid_argument, {"search_permutation", "being captured"}));
}

TEST_F(ListCallTest, AGraphNeedsAStepToRoundStochastically) {
  DeviceBuffer<BFloat16> memory(runtime, 16);
  const std::vector<Tensor> g = {Tensor(memory.data(), DType::bf16, {8})};
  const std::vector<Tensor> p = {Tensor(memory.data() + 8, DType::bf16, {8})};
  const ops::TensorList grads(runtime, g);
  const ops::TensorList params(runtime, p);
  ops::sgd(runtime, {.grads = grads, .params = params, .round_to_nearest = true});

  machine.is_capturing = true;
  EXPECT_TRUE(fails([&] { ops::sgd(runtime, {.grads = grads, .params = params}); },
                    ErrorCode::invalid_argument, {"in a graph", "step"}));
  EXPECT_NO_THROW(ops::sgd(runtime, {.grads = grads, .params = params, .round_to_nearest = true}));
}

TEST_F(ListCallTest, APreparedStepIsOneLaunchAndNoAllocationForAnyNumberOfTensors) {
  for (const int count : {10, 10'000}) {
    const SmallTensors g(runtime, count);
    const SmallTensors p(runtime, count);
    const ops::SgdArgs args{.grads = g.list, .params = p.list};
    ops::sgd(runtime, args);

    const int launches = machine.launches;
    const int allocations = heap_allocations();
    ops::sgd(runtime, args);
    EXPECT_EQ(heap_allocations(), allocations);
    EXPECT_EQ(machine.launches, launches + 1);
  }
}

TEST_F(ListCallTest, ListsInOneMemoryOrderCostNothingAndAnotherOrderCostsOneCopy) {
  const auto transposed = [&](const SmallTensors& tensors) {
    std::vector<Tensor> views;
    for (const Tensor& it : tensors.views) {
      views.emplace_back(it.data(), it.dtype(), Dims(2, 2), Dims(1, 2));
    }
    return ops::TensorList(runtime, views);
  };
  constexpr int count = 5;
  const std::array dense = {SmallTensors(runtime, count), SmallTensors(runtime, count),
                            SmallTensors(runtime, count)};
  const std::array lists = {transposed(dense[0]), transposed(dense[1]), transposed(dense[2])};
  ops::AdagradArgs args{.grads = lists[0], .params = lists[1], .v = lists[2]};
  ops::adagrad(runtime, args);

  const int allocations = heap_allocations();
  ops::adagrad(runtime, args);
  EXPECT_EQ(heap_allocations(), allocations);
  EXPECT_EQ(machine.launches, 2);

  // Only the gradients are copied, and the addresses of the copies are uploaded.
  args.grads = dense[0].list;
  ops::adagrad(runtime, args);
  EXPECT_EQ(machine.launches, 2 + count + 2);
}

TEST_F(ListCallTest, RefusesTensorsOfAnotherGpuByTheirIndex) {
  machine.gpus = {90, 90};
  const SmallTensors near(runtime, 3);
  const SmallTensors far(runtime, 3, StreamRef::legacy(1));
  const std::vector mixed = {near.views[0], near.views[1], far.views[2]};

  constexpr auto refused = ErrorCode::invalid_argument;
  EXPECT_TRUE(fails([&] { ops::TensorList(runtime, mixed); }, refused, {"tensors[2] is on GPU 1"}));
  EXPECT_TRUE(fails([&] { ops::scale(runtime, {mixed, mixed}); }, refused, {"scale: x[2] is on GPU 1"}));
  EXPECT_TRUE(
      fails([&] { ops::scale(runtime, {near.list, far.list}); }, refused, {"y was prepared", "GPU 1"}));
  EXPECT_EQ(machine.launches, 0);
}

TEST_F(ListCallTest, AFaultInAUsersUpdateNamesItsLineBeforeAnythingRuns) {
  const SmallTensors p(runtime, 2);
  DeviceBuffer<std::int32_t> count(runtime, 1);
  const ops::ListUpdate update(runtime, {"decay", {{"p"}}, {}, "p *= 2;\np -= rate;"});

  EXPECT_TRUE(fails([&] { update.run({.lists = {p.list}, .step = ops::Step::counted_in(count.view({1}))}); },
                    ErrorCode::compile_failed, {"decay(2)", "rate"}));
  EXPECT_TRUE(fails([&] { update.run({.lists = {p.list}, .scalars = {1}}); }, ErrorCode::invalid_argument,
                    {"1 lists and 1 scalars, but its rule has 1 and 0"}));
  EXPECT_EQ(machine.launches, 0);
}

/// `is_plain` leaves out everything that a recording is not told of.
void step_with_each(Runtime& runtime, bool is_plain) {
  const std::array lists = {SmallTensors(runtime, 2), SmallTensors(runtime, 2), SmallTensors(runtime, 2),
                            SmallTensors(runtime, 2), SmallTensors(runtime, 2)};
  const auto [g, p, m, v, copies] = std::apply(
      [&](const auto&... it) { return std::array{(is_plain ? ops::ListRef(it.list) : it.views)...}; }, lists);
  DeviceBuffer<std::int32_t> counts(runtime, 2);
  DeviceBuffer<float> norms(runtime, 2);
  const ops::Step step = is_plain ? ops::Step(1) : ops::Step::counted_in(counts.view({2}));
  const ops::Scaling scaling{.max_norm = is_plain ? 0 : 1};

  ops::list_norm(runtime, {.x = g,
                           .norms = norms.view({2}),
                           .norm_kind = ops::NormKind::max,
                           .overflow = is_plain ? nullptr : counts.data()});
  ops::clip_by_norm(runtime, {.grads = g, .scaling = scaling});
  ops::sgd(runtime, {.grads = g, .params = p, .step = step, .scaling = scaling});
  ops::lamb(runtime, {.grads = g, .params = p, .m = m, .v = v, .step = step, .scaling = scaling});
  ops::novograd(runtime, {.grads = g,
                          .params = p,
                          .m = m,
                          .norms = norms.view({2}),
                          .step = step,
                          .norm_kind = ops::NormKind::max,
                          .scaling = scaling});
  ops::adam(runtime, {.grads = g,
                      .params = copies,
                      .masters = p,
                      .m = m,
                      .v = v,
                      .step = 1,
                      .reversible = true,
                      .scaling = scaling});
  ops::ListUpdate(runtime, {"own", {{"g", ops::Use::read}, {"p"}}, {}, "p -= g;"})
      .run({.lists = {g, p}, .step = step, .scaling = scaling});
}

TEST_F(ListCallTest, ARecordingServesListsThatAreNotPreparedAndStepsThatClipAndCount) {
  RuntimeOptions recording = options();
  recording.record = scratch / "app.json";
  {
    Runtime host(recording);
    step_with_each(host, true);
  }
  ASSERT_TRUE(warm(runtime, Manifest::file(scratch / "app.json")).complete());

  RuntimeOptions locked = options();
  locked.on_miss = OnMiss::error;
  Runtime production(locked);
  step_with_each(production, false);
  EXPECT_EQ(production.counters().compiles, 0);
}

TEST_F(ListCallTest, AManifestThatNamesSecondMomentsInF16StillWarms) {
  std::ofstream(scratch / "old.json")
      << R"({"version": 1, "ops": [{"op": "adam", "dtype": "f16", "v_dtype": "f16"}]})";
  EXPECT_TRUE(warm(runtime, Manifest::file(scratch / "old.json")).complete());
}

TEST_F(ListCallTest, AStepWhoseLastKernelIsMissingLaunchesNone) {
  const auto step = [](Runtime& on, bool always_adapts) {
    const std::array lists = {SmallTensors(on, 2), SmallTensors(on, 2), SmallTensors(on, 2),
                              SmallTensors(on, 2)};
    ops::lamb(on, {.grads = lists[0].list,
                   .params = lists[1].list,
                   .m = lists[2].list,
                   .v = lists[3].list,
                   .step = 1,
                   .always_adapt = always_adapts});
  };
  step(runtime, false);

  RuntimeOptions locked = options();
  locked.on_miss = OnMiss::error;
  Runtime production(locked);
  const int launches = machine.launches;
  EXPECT_TRUE(fails([&] { step(production, true); }, ErrorCode::cache_miss, {"lamb"}));
  EXPECT_EQ(machine.launches, launches);
}

}  // namespace
}  // namespace kiln::test
