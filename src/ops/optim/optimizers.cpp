// Defines the optimizers.
#include <utility>

#include <kiln/ops/optim.hpp>

#include "ops/optim/definition.hpp"

namespace kiln::ops {
namespace {

/// Declares the lists that all optimizers begin with. The params may overwrite the gradients in place if they
/// are only a copy of the masters.
template <class A>
constexpr std::array<ArgumentSpec, 4> optimizer_lists(const ArgumentSpec& gradients, Use use = Use::update) {
  std::array lists = {
      gradients,
      update<&A::params>("params",
                         {.types = floats_or_e5m2, .may_be = use == Use::update ? gradients.name : ""}),
      update<&A::masters>("masters", {.optional = true}),
      update<&A::remainders>("remainders", {.types = DType::i16, .optional = true}),
  };
  lists[params_slot].use = lists[masters_slot].use = lists[remainders_slot].use = use;
  return lists;
}

/// Declares the arguments of every optimizer that takes gradients, other than its lists.
template <class A>
constexpr auto step_arguments(std::string_view overflow_may_be = "skip") {
  // The two flags may be one, since only a step that is skipped raises it.
  return concatenate(std::array{setting<&A::step>("step"), setting<&A::lr>("lr", range::not_negative),
                                setting<&A::weight_decay>("weight_decay", range::not_negative),
                                skip_word<A>(), overflow_word<A>(overflow_may_be), workspace_argument<A>()},
                     scaling_arguments<A>, std::array{setting<&A::round_to_nearest>("round_to_nearest")});
}

/// Declares the settings that Adam shares with NovoGrad and LAMB.
template <class A>
constexpr std::array moment_settings = {
    setting<&A::beta1>("beta1", range::below_one),
    setting<&A::beta2>("beta2", range::below_one),
    setting<&A::eps>("eps", range::not_negative),
    setting<&A::bias_correction>("bias_correction", range::finite),
    setting<&A::decoupled>("decoupled"),
};

constexpr FieldSpec optional_list_field(std::string_view name, std::string_view list, DTypes types = floats) {
  return dtype_field(name, {.of = list, .fallback = "none", .types = types, .may_be_none = true});
}

constexpr FieldSpec decoupled_field(std::string_view fallback = "true") {
  return flag_field("decoupled", {.fallback = fallback, .meaning = "whether the decay bypasses the moments"});
}

constexpr std::array precision_fields = {
    dtype_field("dtype", {.of = "params", .types = floats_or_e5m2}),
    optional_list_field("master_dtype", "masters"),
    optional_list_field("remainder_dtype", "remainders", DType::i16),
};

constexpr FieldSpec round_to_nearest_field =
    flag_field("round_to_nearest",
               {.fallback = "false", .meaning = "whether 16-bit parameters and m are rounded to nearest"});

/// Returns the fields of an optimizer that takes gradients, along with its `own`.
template <class... Fields>
constexpr auto step_fields(const Fields&... own) {
  return concatenate(precision_fields,
                     std::array{dtype_field("grad_dtype", {.of = "grads", .fallback = "dtype"}), own...,
                                round_to_nearest_field});
}

constexpr FieldSpec m_dtype_field = dtype_field("m_dtype", {.of = "m", .fallback = "f32"});
constexpr FieldSpec v_dtype_field = dtype_field("v_dtype", {.of = "v", .fallback = "f32"});
constexpr FieldSpec update_dtype_field = dtype_field("update_dtype", {.of = "updates", .fallback = "f32"});
constexpr FieldSpec grad_averaging_field = flag_field(
    "grad_averaging", {.fallback = "true", .meaning = "whether the gradient enters m times 1 - beta1"});
constexpr FieldSpec always_adapt_field = flag_field(
    "always_adapt", {.fallback = "false", .meaning = "whether the trust ratio applies without decay"});

bool may_be_on(const Scalar& scalar) {
  return scalar.value() != 0.0F;
}

/// Refuses a setting from the host that is 0, or with `must_be_on` false one that is not, for any tensor.
void require_each(const CheckedArguments& a, std::string_view name, const Scalar& scalar, bool must_be_on,
                  std::string_view reason) {
  if (const auto value = scalar.value(); value && (*value != 0) != must_be_on) {
    refuse(a, "{} is {}, but {}", name, *value, reason);
  }
  for (std::size_t i = 0; i < scalar.each().size(); ++i) {
    if ((scalar.each()[i] != 0) != must_be_on) {
      refuse(a, "{}[{}] is {}, but {}", name, i, scalar.each()[i], reason);
    }
  }
}

/// Refuses second moments in f16. Their declaration takes that type, because manifests may name it.
void check_second_moments(const CheckedArguments& a, const Rows& v) {
  if (v.dtype == DType::f16) {
    a.refuse(
        "v is f16, but must be f32 or bf16: the squares of ordinary gradients underflow in f16, which "
        "makes the steps far too large");
  }
}

template <ListOp Kind>
struct AdamStep : ListOperation<AdamStep<Kind>, Kind> {
  static constexpr bool undoes = Kind == ListOp::adam_undo;

  using Args = AdamArgs;
  static constexpr std::string_view name = undoes ? "adam_undo" : "adam";
  static constexpr std::string_view summary =
      undoes ? "takes back a reversible step of adam" : "Adam and AdamW";
  static constexpr std::string_view common_problems =
      undoes ? "dtype=f32" : "dtype=f32; dtype=bf16 master_dtype=f32 reversible=false,true";

  static constexpr auto arguments = concatenate(
      optimizer_lists<Args>(input<&Args::grads>("grads")),
      std::array{update<&Args::m>("m"), update<&Args::v>("v"),
                 output<&Args::unscaled_grads>("unscaled_grads", {.optional = true, .may_be = "grads"}),
                 choice<&Args::formula>("formula", "usual older_eps_outside_root older_eps_inside_root"),
                 setting<&Args::reversible>("reversible")},
      moment_settings<Args>, step_arguments<Args>());

  static constexpr auto fields = [] {
    constexpr FieldSpec older = flag_field(
        "older", {.of = "formula", .fallback = "false", .meaning = "whether it is the older formula"});
    constexpr FieldSpec inside = flag_field(
        "eps_inside_root", {.fallback = "false", .meaning = "whether that formula has eps inside the root"});
    if constexpr (undoes) {
      return step_fields(m_dtype_field, v_dtype_field, decoupled_field(), older, inside);
    } else {
      return step_fields(
          m_dtype_field, v_dtype_field, optional_list_field("unscaled_dtype", "unscaled_grads"),
          decoupled_field(), older, inside,
          flag_field("reversible",
                     {.fallback = "false", .meaning = "whether elements that are not finite are skipped"}));
    }
  }();

  static void check(Checked<AdamStep>& a) {
    a.problem.set("eps_inside_root", a->formula == AdamFormula::older_eps_inside_root);
    check_second_moments(a, a["v"]);
    check_step_number(a, a->step, may_be_on(a->bias_correction));
    if (!a->decoupled && (a.has("formula") || a->reversible || undoes)) {
      a.refuse("the older formula and a reversible step need decoupled decay");
    }
    if (undoes) {
      constexpr std::string_view reason = "such a step has lost the old moment, and cannot be taken back";
      require_each(a, "beta1", a->beta1, true, reason);
      require_each(a, "beta2", a->beta2, true, reason);
    }

    if (!undoes && !a->reversible) {
      return;
    }
    if (a->step.is_counted()) {
      a.refuse("a reversible step cannot count itself, since it may be taken back");
    }
    if (a.has("unscaled_grads")) {
      a.refuse("a reversible step cannot write unscaled_grads, since taking it back needs them as they were");
    }
    if (overlap(a["skip"], a["overflow"])) {
      a.refuse("overflow overlaps skip in memory, but a reversible step needs them apart");
    }
  }

  static void launch(ListCall& lists, const Checked<AdamStep>& a) {
    if (undoes) {
      lists.params.run_if = std::exchange(lists.params.overflow, nullptr);
    }

    lists.step([&] {
      if (lists.options().is_reversible()) {
        // A norm that is not finite makes it leave every element, and it must still mark or restore the
        // copies.
        lists.params.guard = {};
      }
      lists.run();
      if (!undoes && a->reversible && a.has("masters")) {
        lists.reduce(false);
        lists.for_each_tensor(mark_skips_kernel(lists.options()));
      }
    });
  }
};

struct SgdStep : ListOperation<SgdStep, ListOp::sgd> {
  using Args = SgdArgs;
  static constexpr std::string_view name = "sgd";
  static constexpr std::string_view summary = "stochastic gradient descent";
  static constexpr std::string_view common_problems = "dtype=f32 m_dtype=none,f32";

  static constexpr auto arguments = concatenate(
      optimizer_lists<Args>(input<&Args::grads>("grads")),
      std::array{update<&Args::m>("m", {.optional = true}),
                 setting<&Args::momentum>("momentum", range::not_negative),
                 setting<&Args::dampening>("dampening", range::finite), setting<&Args::nesterov>("nesterov"),
                 setting<&Args::decay_after_momentum>("decay_after_momentum")},
      step_arguments<Args>());

  static constexpr auto fields = step_fields(
      optional_list_field("m_dtype", "m"),
      flag_field("nesterov", {.fallback = "false", .meaning = "whether the momentum is Nesterov's"}),
      flag_field("decay_after_momentum",
                 {.fallback = "false", .meaning = "whether the decay bypasses the momentum"}));

  static void check(const Checked<SgdStep>& a) {
    check_step_number(a, a->step, may_be_on(a->momentum) && may_be_on(a->dampening));
    if (may_be_on(a->momentum) && !a.has("m")) {
      a.refuse("with momentum, m is required, but was left out");
    }
    if (a->nesterov) {
      constexpr std::string_view reason = "nesterov needs a momentum above 0, and no dampening";
      require_each(a, "momentum", a->momentum, true, reason);
      require_each(a, "dampening", a->dampening, false, reason);
    }
  }
};

struct AdagradStep : ListOperation<AdagradStep, ListOp::adagrad> {
  using Args = AdagradArgs;
  static constexpr std::string_view name = "adagrad";
  static constexpr std::string_view summary = "Adagrad";

  static constexpr auto arguments =
      concatenate(optimizer_lists<Args>(input<&Args::grads>("grads")),
                  std::array{update<&Args::v>("v"), setting<&Args::eps>("eps", range::not_negative),
                             setting<&Args::decoupled>("decoupled")},
                  step_arguments<Args>());

  static constexpr auto fields = step_fields(v_dtype_field, decoupled_field("false"));

  static void check(const Checked<AdagradStep>& a) {
    check_second_moments(a, a["v"]);
    check_step_number(a, a->step, false);
  }
};

struct NovoGradStep : ListOperation<NovoGradStep, ListOp::novograd> {
  using Args = NovoGradArgs;
  static constexpr std::string_view name = "novograd";
  static constexpr std::string_view summary = "NovoGrad";

  static constexpr auto arguments = concatenate(
      optimizer_lists<Args>(input<&Args::grads>("grads")),
      std::array{update<&Args::m>("m"), update<&Args::norms>("norms", list_vector("tensors", false)),
                 setting<&Args::grad_averaging>("grad_averaging"),
                 choice<&Args::norm_kind>("norm_kind", "l2 max"),
                 setting<&Args::start_at_zero>("start_at_zero")},
      moment_settings<Args>, step_arguments<Args>());

  static constexpr auto fields = step_fields(
      m_dtype_field, decoupled_field(), grad_averaging_field, max_norm_kind_field,
      flag_field("start_at_zero", {.fallback = "false", .meaning = "whether the norms start at 0"}));

  static void check(const Checked<NovoGradStep>& a) {
    check_step_number(a, a->step, may_be_on(a->bias_correction));
    if (!a->start_at_zero && !a->step.on_device().has_value() && a->step.value() == 0) {
      a.refuse("step is required, to tell when the norms start");
    }
  }

  static void launch(ListCall& lists, const Checked<NovoGradStep>& a) {
    lists.params.second_moments = lists.dense<float>(a->norms);
    const auto passes = [&] {
      lists.for_each_tensor(blend_norms_kernel(lists.options()));
      lists.run();
    };
    lists.step(passes, lists.options().measure());
  }
};

/// Defines `lamb`, or its first stage `lamb_updates`.
template <ListOp Kind>
struct LambStep : ListOperation<LambStep<Kind>, Kind> {
  static constexpr bool is_whole = Kind == ListOp::lamb;

  using Args = LambArgs;
  static constexpr std::string_view name = is_whole ? "lamb" : "lamb_updates";
  static constexpr std::string_view summary = is_whole ? "LAMB" : "LAMB's first stage";

  static constexpr auto arguments =
      concatenate(optimizer_lists<Args>(input<&Args::grads>("grads"), is_whole ? Use::update : Use::read),
                  std::array{update<&Args::m>("m"), update<&Args::v>("v"),
                             output<&Args::updates>("updates", {.optional = is_whole, .may_be = "grads"}),
                             update<&Args::param_norms>("param_norms", list_vector("tensors")),
                             update<&Args::update_norms>("update_norms", list_vector("tensors")),
                             setting<&Args::grad_averaging>("grad_averaging"),
                             setting<&Args::always_adapt>("always_adapt")},
                  moment_settings<Args>, step_arguments<Args>());

  static constexpr auto fields = is_whole ? step_fields(m_dtype_field, v_dtype_field, decoupled_field(),
                                                        grad_averaging_field, always_adapt_field)
                                          : step_fields(m_dtype_field, v_dtype_field, update_dtype_field,
                                                        decoupled_field(), grad_averaging_field);

  static void check(const Checked<LambStep>& a) {
    check_second_moments(a, a["v"]);
    check_step_number(a, a->step, may_be_on(a->bias_correction));
    if (is_whole && a.has("updates")) {
      a.refuse("updates is for lamb_updates, and would not be written");
    }
  }

  static void launch(ListCall& lists, const Checked<LambStep>& a) {
    lists.params.norms[0] = lists.dense<float>(a->param_norms);
    lists.params.norms[1] = lists.dense<float>(a->update_norms);

    lists.step([&] {
      // After a norm that is not finite, the first pass leaves the moments and makes every update NaN. So no
      // second stage can apply the updates of an earlier step.
      lists.run();
      if (const bool wants_total = is_whole || a.has("overflow");
          wants_total || a.has("param_norms") || a.has("update_norms")) {
        lists.reduce(wants_total);
      }

      if (is_whole) {
        lists.params.guard = {.found = lists.params.found_total};
        lists.run(ListPass::weights);
      }
    });
  }
};

struct LambApply : ListOperation<LambApply, ListOp::lamb_apply> {
  using Args = LambApplyArgs;
  static constexpr std::string_view name = "lamb_apply";
  static constexpr std::string_view summary = "LAMB's second stage";

  static constexpr auto arguments = concatenate(
      optimizer_lists<Args>(input<&Args::updates>("updates")),
      std::array{
          input<&Args::param_norms>("param_norms", list_vector("tensors", false)),
          input<&Args::update_norms>("update_norms", list_vector("norm_count", false)),
          input<&Args::update_norm_indices>("update_norm_indices", list_vector("tensors", true, DType::i64)),
          setting<&Args::lr>("lr", range::not_negative),
          setting<&Args::weight_decay>("weight_decay", range::not_negative),
          setting<&Args::always_adapt>("always_adapt"), skip_word<Args>(), overflow_word<Args>(),
          status_word<Args>(), workspace_argument<Args>(),
          setting<&Args::round_to_nearest>("round_to_nearest")});

  static constexpr auto fields = concatenate(
      precision_fields, std::array{update_dtype_field, always_adapt_field, round_to_nearest_field});

  static void find_sizes(Checked<LambApply>& a) {
    ListOperation::find_sizes(a);
    a.set_size("norm_count", a->update_norm_indices.has_value() ? a->update_norms.size() : a.size("tensors"));
  }

  static void launch(ListCall& lists, const Checked<LambApply>& a) {
    // This pass only reads the norms.
    lists.params.norms[0] = const_cast<float*>(lists.dense<const float>(a->param_norms));
    lists.params.norms[1] = const_cast<float*>(lists.dense<const float>(a->update_norms));
    lists.params.norm_indices = lists.dense<const long long>(a->update_norm_indices);
    lists.params.norm_count = a.size("norm_count");
    lists.params.status = a->status;
    lists.run();
  }
};

}  // namespace

Operations optimizer_operations() {
  return operations_of<AdamStep<ListOp::adam>, AdamStep<ListOp::adam_undo>, SgdStep, AdagradStep,
                       NovoGradStep, LambStep<ListOp::lamb>, LambStep<ListOp::lamb_updates>, LambApply>();
}

void adam(Runtime& runtime, const AdamArgs& args, StreamRef stream) {
  run<AdamStep<ListOp::adam>>(runtime, args, stream);
}

void adam_undo(Runtime& runtime, const AdamArgs& args, StreamRef stream) {
  run<AdamStep<ListOp::adam_undo>>(runtime, args, stream);
}

void sgd(Runtime& runtime, const SgdArgs& args, StreamRef stream) {
  run<SgdStep>(runtime, args, stream);
}

void adagrad(Runtime& runtime, const AdagradArgs& args, StreamRef stream) {
  run<AdagradStep>(runtime, args, stream);
}

void novograd(Runtime& runtime, const NovoGradArgs& args, StreamRef stream) {
  run<NovoGradStep>(runtime, args, stream);
}

void lamb(Runtime& runtime, const LambArgs& args, StreamRef stream) {
  run<LambStep<ListOp::lamb>>(runtime, args, stream);
}

void lamb_updates(Runtime& runtime, const LambArgs& args, StreamRef stream) {
  run<LambStep<ListOp::lamb_updates>>(runtime, args, stream);
}

void lamb_apply(Runtime& runtime, const LambApplyArgs& args, StreamRef stream) {
  run<LambApply>(runtime, args, stream);
}

}  // namespace kiln::ops
