#include <bit>

#include "ops/optim/list_test.hpp"
#include "support/process.hpp"

namespace kiln::test {
namespace {

struct StepCase {
  OptimizerReference rule;
  DType grads = DType::f32;
  DType params = DType::f32;
  DType state = DType::f32;
  bool has_masters = false;
  bool prepared = true;
  bool on_device = false;  ///< the step, the rate and the scaling, with its norm
  double max_norm = 0;
  int step = 3;
  std::array<std::int64_t, 5> offsets = {};  ///< of the grads, params, masters, m and v
  std::int32_t skip = 0;
  double second_moments = 1;  ///< their size, and that of the squares of the gradients
};

class OptimizerTest : public ListTest {
 protected:
  /// Checks one step from a drawn state against float64, and that nothing else was written.
  void verify(const StepCase& c, const Sizes& sizes) {
    SCOPED_TRACE(formatted("optimizer {}, {} {} {}, masters {}, step {}", static_cast<int>(c.rule.kind),
                           name_of(c.grads), name_of(c.params), name_of(c.state), c.has_masters, c.step));
    const double size = std::sqrt(c.second_moments);
    Tensors g = drawn(c.grads, sizes, c.offsets[0], 0, size);
    Tensors p = drawn(c.params, sizes, c.offsets[1]);
    Tensors masters = drawn(DType::f32, sizes, c.offsets[2]);
    Tensors m = drawn(c.state, sizes, c.offsets[3], 0, size);
    Tensors v = drawn(c.state, sizes, c.offsets[4], c.second_moments, c.second_moments / 10);
    Matrix norms = holding(DType::f32, draw(std::ssize(sizes), 10));
    Matrix step = holding(DType::i32, {static_cast<double>(c.step)});
    Matrix lr = holding(DType::f32, Values(sizes.size(), c.rule.lr));
    const auto skip = flag(c.skip);

    const auto gs = g.read();
    const std::array before = {(c.has_masters ? masters : p).read(), m.read(), v.read()};
    const Values old_norms = norms.read();
    Matrix loss_scale = holding(DType::f32, {2});
    Matrix max_norm = holding(DType::f32, {c.max_norm});
    Matrix norm = holding(DType::f32, {50});
    const ops::Scaling scaling =
        c.on_device ? ops::Scaling{1, loss_scale.vector(), max_norm.vector(), norm.vector(), 0.125F}
                    : ops::Scaling{1, 2, c.max_norm, {}, 0.125F};
    const Bounded factor = gradient_factor(0.5, c.on_device ? 50 : norm_of(joined(gs)), c.max_norm, 0.125);
    std::vector<OptimizerState> want;
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      want.push_back(c.rule.step(times(gs[i], factor),
                                 {before[0][i], before[1][i], before[2][i], old_norms[i]}, c.step));
    }

    run(c.rule, norms.vector(),
        {.grads = g.list(runtime, c.prepared),
         .params = p.list(runtime, c.prepared),
         .masters = c.has_masters ? masters.list(runtime, c.prepared) : ops::ListRef(),
         .m = m.list(runtime, c.prepared),
         .v = v.list(runtime, c.prepared),
         .step = c.on_device ? ops::Step(step.vector()) : ops::Step(c.step),
         .lr = c.on_device ? ops::Scalar(lr.vector()) : ops::Scalar(c.rule.lr),
         .scaling = scaling,
         .skip = skip.data()});

    EXPECT_TRUE(g.unchanged());
    if (c.skip != 0) {
      EXPECT_TRUE(p.unchanged() && masters.unchanged() && m.unchanged() && v.unchanged() &&
                  norms.unchanged());
      return;
    }
    const auto wanted = [&](Results OptimizerState::* part) {
      return for_each(g, [&](std::size_t i) { return want[i].*part; });
    };
    EXPECT_TRUE(p.holds(wanted(&OptimizerState::p)));
    EXPECT_TRUE(masters.holds(c.has_masters ? wanted(&OptimizerState::p) : masters.read()));
    EXPECT_TRUE(m.holds(wanted(&OptimizerState::m)));
    EXPECT_TRUE(v.holds(wanted(&OptimizerState::v)));
    EXPECT_TRUE(norms.holds(tabulate(want.size(), [&](std::size_t i) { return want[i].norm; })));
  }

  /// `args` with the rule's settings.
  static ops::AdamArgs under(const OptimizerReference& rule, ops::AdamArgs args) {
    args.beta1 = rule.beta1;
    args.beta2 = rule.beta2;
    args.eps = rule.eps;
    args.weight_decay = rule.decay;
    args.bias_correction = rule.corrects ? 1 : 0;
    args.decoupled = rule.decoupled;
    args.formula = rule.formula;
    return args;
  }

  /// `args` with the lists, and what else all optimizers have, from `a`.
  template <class Args>
  static Args with_lists(const ops::AdamArgs& a, Args args) {
    args.grads = a.grads;
    args.params = a.params;
    args.masters = a.masters;
    args.remainders = a.remainders;
    args.lr = a.lr;
    args.scaling = a.scaling;
    args.skip = a.skip;
    return args;
  }

  /// The same for those that have Adam's settings, and gradient averaging.
  template <class Args>
  static Args like_adam(const OptimizerReference& r, const ops::AdamArgs& a, Args args) {
    args.m = a.m;
    args.step = a.step;
    args.beta1 = r.beta1;
    args.beta2 = r.beta2;
    args.eps = r.eps;
    args.weight_decay = r.decay;
    args.bias_correction = r.corrects ? 1 : 0;
    args.decoupled = r.decoupled;
    args.grad_averaging = r.averages;
    return with_lists(a, args);
  }

  static ops::LambArgs as_lamb(const OptimizerReference& r, const ops::AdamArgs& a) {
    return like_adam(r, a, ops::LambArgs{.v = a.v, .always_adapt = r.always_adapt});
  }

  void run(const OptimizerReference& r, const Tensor& norms, const ops::AdamArgs& a) {
    if (r.kind == Optimizer::adam) {
      ops::adam(runtime, under(r, a));
    } else if (r.kind == Optimizer::sgd) {
      const ops::SgdArgs args{.m = r.beta1 != 0 ? a.m : ops::ListRef(),
                              .step = a.step,
                              .momentum = r.beta1,
                              .dampening = r.beta2,
                              .weight_decay = r.decay,
                              .nesterov = r.nesterov,
                              .decay_after_momentum = r.decoupled};
      ops::sgd(runtime, with_lists(a, args));
    } else if (r.kind == Optimizer::adagrad) {
      const ops::AdagradArgs args{.v = a.v, .eps = r.eps, .weight_decay = r.decay, .decoupled = r.decoupled};
      ops::adagrad(runtime, with_lists(a, args));
    } else if (r.kind == Optimizer::novograd) {
      const ops::NovoGradArgs args{
          .norms = norms, .norm_kind = r.norm_kind, .start_at_zero = r.start_at_zero};
      ops::novograd(runtime, like_adam(r, a, args));
    } else {
      ops::lamb(runtime, as_lamb(r, a));
    }
  }

  OptimizerReference any_rule(Optimizer kind) {
    OptimizerReference rule{
        .kind = kind, .decay = one_in(3) ? 0 : 0.25, .corrects = !one_in(3), .decoupled = one_in(2)};
    if (kind == Optimizer::adam) {
      rule.formula = static_cast<ops::AdamFormula>(rule.decoupled ? below(3) : 0);
    } else if (kind == Optimizer::sgd) {
      rule.beta1 = one_in(4) ? 0 : 0.875;
      rule.nesterov = rule.beta1 != 0 && one_in(2);
      rule.beta2 = rule.nesterov ? 0 : 0.25;
    } else {
      rule.averages = one_in(2);
      rule.always_adapt = one_in(2);
      rule.start_at_zero = one_in(2);
      rule.norm_kind = static_cast<ops::NormKind>(below(2));
    }
    return rule;
  }
};

TEST_F(OptimizerTest, EachMatchesFloat64OrSkipsTheStep) {
  for (int kind = 0; kind < 5; ++kind) {
    for (const std::int32_t skip : {0, 1}) {
      verify({.rule = {static_cast<Optimizer>(kind)}, .max_norm = 8, .skip = skip}, usual_sizes);
    }
  }
}

TEST_F(OptimizerTest, MatchFloat64OnSeededSizesTypesAndOptions) {
  for (int trial = 0; trial < scaled(60, 10); ++trial) {
    const bool has_masters = one_in(2);
    verify({any_rule(static_cast<Optimizer>(trial % 5)),
            any_type(),
            has_masters && one_in(4) ? DType::e5m2 : any_type(),
            any_type(),
            has_masters,
            one_in(2),
            one_in(2),
            static_cast<double>(below(2)),
            one_in(3) ? 1 : 1 + static_cast<int>(below(5000)),
            {below(2) * below(8)}},
           any_sizes());
  }
}

TEST_F(OptimizerTest, TakeEachListAtEveryOffset) {
  for (std::size_t list = 0; list < 5; ++list) {
    for (std::int64_t offset = 1; offset < 8; offset += scaled(1, 3)) {
      StepCase c{.rule = {}, .grads = DType::bf16, .params = DType::f16, .has_masters = true};
      c.offsets.at(list) = offset;
      verify(c, {33, scaled(4099, 1027)});
    }
  }
}

TEST_F(OptimizerTest, LambStepsRightWhereAnF16MomentUnderflows) {
  verify({.rule = {.kind = Optimizer::lamb, .eps = 0x1p-20, .decay = 0},
          .state = DType::f16,
          .second_moments = 1e-9},
         usual_sizes);
}

/// A group of two types is two calls, with a counter for each tensor.
TEST_F(OptimizerTest, ATensorWithoutAGradientKeepsItsOwnCountOfSteps) {
  const OptimizerReference rule;
  const Sizes sizes = {9, 20};
  for (const DType dtype : {DType::f32, DType::bf16}) {
    const Tensors p = drawn(dtype, sizes);
    const Tensors m = drawn(DType::f32, sizes, 0, 0, 1e-30);
    const Tensors v(runtime, DType::f32, {Values(9), Values(20)});
    Matrix steps = holding(DType::i32, {0, 0});
    std::array<int, 2> counts{};
    for (int step = 0; step < 20; ++step) {
      Tensors g = drawn(dtype, sizes);
      const auto skip = flag(step == 10 ? 1 : 0);
      std::array want = {p.read(), m.read(), v.read()};
      for (std::size_t i = step % 3 == 0 ? 0 : 1; i < 2 && step != 10; ++i) {
        const auto x = rule.step(g.read()[i], {want[0][i], want[1][i], want[2][i]}, ++counts.at(i));
        want[0][i] = x.p;
        want[1][i] = x.m;
        want[2][i] = x.v;
      }
      g.views[0] = step % 3 == 0 ? g.views[0] : Tensor();
      ops::adam(runtime, under(rule, {.grads = g.views,
                                      .params = p.views,
                                      .m = m.views,
                                      .v = v.views,
                                      .step = ops::Step::counted_in(steps.vector()),
                                      .lr = rule.lr,
                                      .skip = skip.data()}));
      ASSERT_TRUE(p.holds(want[0]) && m.holds(want[1]) && v.holds(want[2])) << step;
    }
    EXPECT_EQ(steps.read(), (Values{7, 19}));
  }
}

TEST_F(OptimizerTest, TakeSettingsForEachTensorFromTheHostAndGradientsFromOneBuffer) {
  const Tensors p(runtime, DType::f32, {{1, 2}, {3}, {4}});
  Matrix g = holding(DType::f32, {1, 2, 4, 8});
  const std::vector<float> rates = {1, 0.5, 0.25};
  const std::vector<float> scales = {1, 1, 2};
  ops::sgd(runtime, {.grads = g.vector(), .params = p.views, .lr = rates, .scaling = {.scale = scales}});
  EXPECT_TRUE(p.holds({{0, 0}, {1}, {0}}));
}

TEST_F(OptimizerTest, Bf16WithRemaindersHasTheBitsOfF32) {
  const Sizes sizes = {4101};
  const Tensors g = drawn(DType::f32, sizes);
  for (const Optimizer kind : {Optimizer::sgd, Optimizer::adam, Optimizer::lamb}) {
    const Tensors high = drawn(DType::bf16, sizes);
    const Tensors low(runtime, DType::i16, {Values(4101)});
    const Tensors whole(runtime, DType::f32, {values_of(high.read()[0])});
    const auto take_steps = [&](const ops::ListRef& params, const ops::ListRef& remainders) {
      const Tensors m(runtime, DType::f32, {Values(4101)});
      const Tensors v(runtime, DType::f32, {Values(4101)});
      for (int step = 1; step <= 3; ++step) {
        run({.kind = kind, .decay = 0}, {},
            {.grads = g.views,
             .params = params,
             .remainders = remainders,
             .m = m.views,
             .v = v.views,
             .step = step,
             .lr = 0.125});
      }
      runtime.synchronize();
    };
    take_steps(high.views, low.views);
    take_steps(whole.views, {});

    const Values highs = values_of(high.read()[0]);
    const Values lows = values_of(low.read()[0]);
    EXPECT_EQ(values_of(whole.read()[0]), values_of(tabulate(highs.size(), [&](std::size_t i) {
                return std::bit_cast<float>(std::bit_cast<std::int32_t>(static_cast<float>(highs[i])) +
                                            static_cast<std::int32_t>(lows[i]));
              })));
  }
}

TEST_F(OptimizerTest, ListsOfTwoTypesAreClippedByOneNorm) {
  const Tensors wide(runtime, DType::f32, {{3, 0}, {4}});
  const Tensors narrow(runtime, DType::bf16, {{12}});
  Matrix norms(runtime, DType::f32, 1, 2);
  Matrix norm(runtime, DType::f32, 1, 1);
  auto* const each = static_cast<float*>(norms.vector().data());
  ops::list_norm(runtime, {.x = wide.views, .total_norm = {each, {1}}});
  ops::list_norm(runtime, {.x = narrow.views, .total_norm = {each + 1, {1}}});
  ops::list_norm(runtime, {.x = norms.vector(), .total_norm = norm.vector()});

  const ops::Scaling halved{.max_norm = 6.5, .norm = norm.vector(), .clip_eps = 0};
  const Tensors wide_params(runtime, DType::f32, {{0, 0}, {0}});
  const Tensors narrow_params(runtime, DType::bf16, {{0}});
  ops::sgd(runtime, {.grads = wide.views, .params = wide_params.views, .lr = 1, .scaling = halved});
  ops::sgd(runtime, {.grads = narrow.views, .params = narrow_params.views, .lr = 1, .scaling = halved});
  EXPECT_TRUE(wide_params.holds({{rounded(-1.5, 0, 4), 0}, {rounded(-2, 0, 4)}}));
  EXPECT_TRUE(narrow_params.holds({{-6}}));
}

TEST_F(OptimizerTest, TheLionExampleFindsItsMinimum) {
  const Outcome lion = test::run({{built("bin/lion")}, {{"KILN_CACHE_DIR", cache}}});
  EXPECT_EQ(lion.status, 0) << lion.out << lion.err;
}

TEST_F(OptimizerTest, AReversibleStepMarksWhatItSkipsAndIsTakenBack) {
  std::vector gs = {draw(10), draw(4200)};
  gs[1][4150] = infinite;
  const Sizes sizes = {10, 4200};
  const Tensors g(runtime, DType::f16, gs);
  const Tensors copies = drawn(DType::f16, sizes);
  const std::array state = {drawn(DType::f32, sizes), drawn(DType::f32, sizes),
                            drawn(DType::f32, sizes, 0, 1, 0.1)};
  const std::array before = {state[0].read(), state[1].read(), state[2].read()};
  auto overflow = flag();
  ops::AdamArgs args =
      under({.formula = ops::AdamFormula::older_eps_outside_root}, {.grads = g.views,
                                                                    .params = copies.views,
                                                                    .masters = state[0].views,
                                                                    .m = state[1].views,
                                                                    .v = state[2].views,
                                                                    .step = 2,
                                                                    .lr = 0.125,
                                                                    .reversible = true,
                                                                    .overflow = overflow.data()});
  ops::adam(runtime, args);
  EXPECT_EQ(overflow.to_vector().front(), 1);
  EXPECT_TRUE(std::isfinite(copies.read()[0][0].value) && copies.read()[1][0].value == infinite);
  EXPECT_EQ(state[0].read()[1][4150].value, before[0][1][4150].value);
  EXPECT_FALSE(state[0].holds(before[0]));

  // Of these three, only the last runs. Each way has fewer than 8 roundings, of terms that are below 8.
  auto skip = flag(1);
  args.skip = skip.data();
  ops::adam_undo(runtime, args);
  skip.write(std::vector{0});
  overflow.write(std::vector{0});
  ops::adam_undo(runtime, args);
  overflow.write(std::vector{1});
  ops::adam_undo(runtime, args);
  for (std::size_t part = 0; part < 3; ++part) {
    EXPECT_TRUE(state.at(part).holds(for_each(g, [&](std::size_t i) {
      return tabulate(gs[i].size(), [&](std::size_t j) {
        return Bounded(before.at(part)[i][j].value, 16 * 8 * f32_rounding);
      });
    })));
  }
}

TEST_F(OptimizerTest, LambInTwoStagesTakesSettingsAndNormsForEachTensor) {
  const Sizes sizes = {4100, 12};
  const Tensors g = drawn(DType::bf16, sizes);
  const Tensors p = drawn(DType::f32, sizes);
  const Tensors m = drawn(DType::f32, sizes);
  const Tensors v = drawn(DType::f32, sizes, 0, 1, 0.1);
  const Tensors u = drawn(DType::f32, sizes);
  const std::array<OptimizerReference, 2> rules = {
      {{.kind = Optimizer::lamb}, {.kind = Optimizer::lamb, .beta1 = 0.5}}};
  const auto ps = p.read();
  const auto updates = for_each(g, [&](std::size_t i) {
    return rules.at(i).step(g.read()[i], {ps[i], m.read()[i], v.read()[i]}, 4).update;
  });

  Matrix beta1 = holding(DType::f32, {0.875, 0.5});
  Matrix norms(runtime, DType::f32, 1, 2);
  ops::LambArgs args =
      as_lamb(rules[0], {.grads = g.views, .params = p.views, .m = m.views, .v = v.views, .step = 4});
  args.beta1 = beta1.vector();
  args.updates = u.views;
  args.update_norms = norms.vector();
  ops::lamb_updates(runtime, args);
  EXPECT_TRUE(u.holds(updates));
  EXPECT_TRUE(norms.holds({norm_of(updates[0]), norm_of(updates[1])}) && p.unchanged());

  Matrix p_norms = holding(DType::f32, {3, 5});
  Matrix u_norms = holding(DType::f32, {2, 7, 4});
  Matrix indices = holding(DType::i64, {2, 3});
  auto status = flag();
  ops::lamb_apply(runtime, {.updates = u.views,
                            .params = p.views,
                            .param_norms = p_norms.vector(),
                            .update_norms = u_norms.vector(),
                            .update_norm_indices = indices.vector(),
                            .lr = rules[0].lr,
                            .status = status.data()});
  EXPECT_TRUE(p.holds({rules[0].apply(ps[0], u.read()[0], rules[0].trust(3, 4)), ps[1]}));
  EXPECT_EQ(status.to_vector().front(), ops::status_bad_index);
}

TEST_F(OptimizerTest, AnEmptyTensorAnywhereLeavesEveryOtherUpdatedOnce) {
  const int count = scaled(200, 4);
  for (int empty = 0; empty < count; ++empty) {
    Sizes sizes(count, 3);
    sizes[empty] = 0;
    verify({.rule = {}, .prepared = empty % 2 == 0, .max_norm = 8}, sizes);
  }
  verify({.rule = {Optimizer::lamb}, .max_norm = 8}, {0, 0});
}

TEST_F(OptimizerTest, AdamCanWriteTheUnscaledGradientsBack) {
  const Tensors g = drawn(DType::f16, usual_sizes);
  const Tensors p = drawn(DType::f32, usual_sizes);
  const Tensors m = drawn(DType::f32, usual_sizes);
  const Tensors v = drawn(DType::f32, usual_sizes, 0, 1, 0.1);
  const auto gs = g.read();
  ops::adam(runtime, {.grads = g.views,
                      .params = p.views,
                      .m = m.views,
                      .v = v.views,
                      .unscaled_grads = g.views,
                      .step = 1,
                      .scaling = {.loss_scale = 4}});
  EXPECT_TRUE(g.holds(for_each(g, [&](std::size_t i) { return times(gs[i], 0.25); })));
}

TEST_F(OptimizerTest, AWorkspaceOfTheSizeThatWasToldIsEnough) {
  const Tensors g = drawn(DType::f32, usual_sizes);
  const Tensors p = drawn(DType::f32, usual_sizes);
  const Tensors m = drawn(DType::f32, usual_sizes);
  const Tensors v = drawn(DType::f32, usual_sizes, 0, 1, 0.1);
  const std::size_t bytes = ops::workspace_bytes(g.views);
  Matrix workspace(runtime, DType::u8, 1, static_cast<std::int64_t>(bytes));
  ops::LambArgs args{.grads = g.views, .params = p.views, .m = m.views, .v = v.views, .step = 1};

  args.workspace = {workspace.tensor().data(), 16};
  EXPECT_TRUE(
      fails([&] { ops::lamb(runtime, args); }, ErrorCode::invalid_argument, {"the workspace has 16"}));
  EXPECT_TRUE(p.unchanged() && m.unchanged());

  args.workspace.bytes = bytes;
  ops::lamb(runtime, args);
  EXPECT_TRUE(workspace.guards_intact());
  EXPECT_FALSE(p.unchanged());
}

}  // namespace
}  // namespace kiln::test
