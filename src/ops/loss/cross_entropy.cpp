#include <kiln/ops/loss.hpp>

#include "loss/params.hpp"
#include "ops/common/row_plan.hpp"
#include "ops/families.hpp"
#include "ops/loss/losses.hpp"

namespace kiln::ops {
namespace {

constexpr KernelFile cross_entropy_file = shipped_file("loss/cross_entropy.cu");
constexpr int mean_loss_threads = 1024;

RowPlan plan_loss_alone(const RowProblem& problem, const Gpu& gpu) {
  return plan_staged_odd_rows(problem).value_or(plan_one_pass(problem, gpu));
}

/// Past this many packs, the exponentials leave too few registers for the row, which then stays in shared
/// memory.
RowPlan plan_with_gradient(const RowProblem& problem, DType dtype, const Gpu& gpu) {
  constexpr std::int64_t most_held_packs = 2048;
  if (const std::optional staged = plan_staged_rows(problem)) {
    return *staged;
  }
  return problem.packs() <= most_held_packs ? plan_fixed_width(problem, 1, gpu)
                                            : plan_any_width(problem, size_of(dtype), gpu);
}

template <Pass Which, class A>
struct CrossEntropy {
  static constexpr bool is_forward = Which == Pass::forward;

  using Args = A;
  static constexpr std::string_view name = is_forward ? "cross_entropy" : "cross_entropy_backward";
  static constexpr std::string_view summary =
      is_forward ? "cross entropy with label smoothing, and optionally its gradient"
                 : "the gradient of cross_entropy, from its log-sum-exp";
  static constexpr std::string_view common_problems =
      is_forward ? "dtype=f32,bf16 cols=32000,50257,128256 gradient=false,true mean=true"
                 : "dtype=f32,bf16 cols=32000,50257,128256";

  static constexpr auto arguments = [] {
    constexpr std::array shared = {
        input<&A::logits>("logits"),
        input<&A::labels>("labels", label_of_each_row),
        input<&A::dloss>("dloss", dloss_rules("rows...")),
        output<&A::dlogits>("dlogits", dlogits_rules(is_forward)),
        setting<&A::scale>("scale", range::finite),
        setting<&A::smoothing>("smoothing", range::fraction),
        setting<&A::ignore_label>("ignore_label"),
        setting<&A::classes>("classes", range::from_zero),
        status_word<A>(),
    };
    constexpr auto per_row = [](bool is_optional) {
      return TensorRules{
          .shape = "rows...", .match = Match::count, .types = DType::f32, .optional = is_optional};
    };
    constexpr TensorRules one_value{
        .shape = "1", .match = Match::count, .types = DType::f32, .optional = true};
    if constexpr (is_forward) {
      return concatenate(
          shared, std::array{output<&A::loss>("loss", per_row(false)),
                             output<&A::logsumexp>("logsumexp", per_row(true)),
                             output<&A::mean>("mean", one_value), output<&A::count>("count", one_value)});
    } else {
      return concatenate(shared, std::array{input<&A::logsumexp>("logsumexp", per_row(false)),
                                            input<&A::count>("count", one_value)});
    }
  }();

  static constexpr auto fields = [] {
    if constexpr (is_forward) {
      return concatenate(logits_fields,
                         std::array{wants_dlogits_field, flag_field("mean", {.fallback = "false"})});
    } else {
      return logits_fields;
    }
  }();

  static void check(Checked<CrossEntropy>& a) {
    check_has_classes(a);
    check_gradient_factors(a);
    if (a->classes > a["logits"].cols) {
      refuse(a, "classes is {}, but logits has only {} columns", a->classes, a["logits"].cols);
    }
    if (a->classes > 0) {
      a.problem.set("cols", a->classes);
    }
    if constexpr (is_forward) {
      if (a.has("count")) {
        a.require("mean");
      }
    }
  }

  static KernelName count_kernel() { return {cross_entropy_file, "kiln::count_labels", mean_loss_threads}; }
  static KernelName mean_kernel() { return {cross_entropy_file, "kiln::mean_loss", mean_loss_threads}; }

  static std::vector<KernelName> kernels(const Problem<CrossEntropy>& p, const Gpu& gpu) {
    std::vector<KernelName> all = planned_kernels(p, gpu);
    if (p.flag_if_declared("mean")) {
      all.insert(all.end(), {count_kernel(), mean_kernel()});
    }
    return all;
  }

  static Plan plan(const Problem<CrossEntropy>& p, const Batch& batch, const Gpu& gpu) {
    const DType dtype = p.dtype("dtype");
    const auto problem = RowProblem::of_width(batch, p.count("cols"), pack_size_for({dtype}));
    if constexpr (is_forward) {
      const RowPlan rows =
          p.flag("gradient") ? plan_with_gradient(problem, dtype, gpu) : plan_loss_alone(problem, gpu);
      return {{cross_entropy_file, "kiln::cross_entropy", dtype, p.flag("gradient"), rows},
              rows.launch_config(batch.rows, problem.cols, size_of(dtype))};
    } else {
      const RowPlan rows = plan_staged_odd_rows(problem).value_or(plan_element_wise(problem));
      return {{cross_entropy_file, "kiln::cross_entropy_backward", dtype, rows},
              rows.launch_config(batch.rows, problem.cols, size_of(dtype))};
    }
  }

  static void run(const Call& call, const Checked<CrossEntropy>& a) {
    const Rows& logits = a["logits"];
    const std::int64_t classes = a.problem.count("cols");
    auto* const mean = a.if_declared("mean").template as<float>();

    const CrossEntropyParams params{.logits = logits.data,
                                    .labels = static_cast<const long long*>(a->labels.data()),
                                    .dloss = static_cast<const float*>(a->dloss.data()),
                                    .loss = a.if_declared("loss").template as<float>(),
                                    .logsumexp = a["logsumexp"].template as<float>(),
                                    .count = a.has("count") ? a["count"].template as<float>() : mean,
                                    .mean = mean,
                                    .dlogits = a->dlogits.data(),
                                    .status = a->status,
                                    .rows = logits.rows,
                                    .cols = classes,
                                    .padding = logits.cols - classes,
                                    .logits_stride = logits.stride,
                                    .dlogits_stride = a["dlogits"].stride,
                                    .ignore_label = a->ignore_label,
                                    .inverse_cols = 1 / static_cast<float>(classes),
                                    .smoothing = a->smoothing,
                                    .scale = a->scale,
                                    .shares_dloss = repeats_one_value(a->dloss)};
    if (mean != nullptr) {
      call.launch(count_kernel(), {.block = mean_loss_threads}, params);
    }
    if (logits.rows > 0) {
      call.launch(call.plan(a.problem, batch_of({&logits, &a["dlogits"]},
                                                pack_size_for_width(classes, pack_size_for({logits.dtype})))),
                  params);
    }
    if (mean != nullptr) {
      call.launch(mean_kernel(), {.block = mean_loss_threads}, params);
    }
  }
};

using CrossEntropyForward = CrossEntropy<Pass::forward, CrossEntropyArgs>;
using CrossEntropyBackward = CrossEntropy<Pass::backward, CrossEntropyBackwardArgs>;

}  // namespace

Operations cross_entropy_operations() {
  return operations_of<CrossEntropyForward, CrossEntropyBackward>();
}

void cross_entropy(Runtime& runtime, const CrossEntropyArgs& args, StreamRef stream) {
  run<CrossEntropyForward>(runtime, args, stream);
}

void cross_entropy_backward(Runtime& runtime, const CrossEntropyBackwardArgs& args, StreamRef stream) {
  run<CrossEntropyBackward>(runtime, args, stream);
}

}  // namespace kiln::ops
