#include "ops/loss/describe.hpp"

namespace kiln::ops {
namespace {

constexpr Field logits_type{"dtype", FieldType::dtype, "", "type of the logits"};
constexpr Field logits_width{"cols", FieldType::count, "", "columns of the logits"};

std::vector<Recipe> cross_entropy_recipes(LossOutputs outputs, const Problem& problem, cuda::Capability gpu) {
  const DType dtype = problem.dtype("dtype");
  return distinct_recipes(
      problems_of_width(problem.count("cols"), pack_size_for({dtype})),
      [&](const RowProblem& rows) { return choose_cross_entropy({outputs, dtype}, rows, gpu); });
}

std::vector<Recipe> focal_kernels(const Problem& problem, cuda::Capability /*gpu*/) {
  const FocalOptions options{loss_outputs(problem.flag("loss"), problem.flag("gradient")),
                             problem.dtype("dtype"), problem.flag("gamma_is_2")};
  std::vector<Recipe> recipes =
      distinct_recipes(problems_of_width(problem.count("cols"), pack_size_for({options.dtype})),
                       [&](const RowProblem& rows) { return choose_focal(options, rows); });
  if (options.outputs != LossOutputs::gradient) {
    recipes.push_back(FocalTotalVariant().recipe());
  }
  return recipes;
}

std::size_t focal_scratch(const Problem& problem, const detail::Device& /*device*/) {
  constexpr std::size_t for_a_billion_logits = std::size_t{2} << 20U;
  return problem.flag("loss") ? for_a_billion_logits : 0;
}

}  // namespace

Operation describe_cross_entropy() {
  return {
      .name = "cross_entropy",
      .summary = "cross entropy with label smoothing, and optionally its gradient",
      .fields = {logits_type,
                 logits_width,
                 {"gradient", FieldType::flag, "false", "whether dlogits is wanted too"}},
      .common = {{{"dtype", {"f32", "bf16"}},
                  {"cols", {"32000", "50257", "128256"}},
                  {"gradient", {"false", "true"}}}},
      .kernels =
          [](const Problem& problem, cuda::Capability gpu) {
            return cross_entropy_recipes(loss_outputs(true, problem.flag("gradient")), problem, gpu);
          },
  };
}

Operation describe_cross_entropy_backward() {
  return {
      .name = "cross_entropy_backward",
      .summary = "the gradient of cross_entropy, from its log-sum-exp",
      .fields = {logits_type, logits_width},
      .common = {{{"dtype", {"f32", "bf16"}}, {"cols", {"32000", "50257", "128256"}}}},
      .kernels =
          [](const Problem& problem, cuda::Capability gpu) {
            return cross_entropy_recipes(LossOutputs::gradient, problem, gpu);
          },
  };
}

Operation describe_focal_loss() {
  return {
      .name = "focal_loss",
      .summary = "sigmoid focal loss, its gradient, or both",
      .fields = {logits_type,
                 logits_width,
                 {"loss", FieldType::flag, "true", "whether the loss is wanted"},
                 {"gradient", FieldType::flag, "false", "whether dlogits is wanted"},
                 {"gamma_is_2", FieldType::flag, "true",
                  "whether gamma is 2, which has a kernel of its own"}},
      .common = {{{"dtype", {"f32", "bf16"}}, {"cols", {"80"}}, {"gradient", {"false", "true"}}}},
      .kernels = focal_kernels,
      .scratch_bytes = focal_scratch,
  };
}

FieldValues fields_of(const CrossEntropyOptions& options, std::int64_t cols) {
  return {{"dtype", field_value(options.dtype)},
          {"cols", cols},
          {"gradient", field_value(options.outputs == LossOutputs::both)}};
}

FieldValues fields_of(const FocalOptions& options, std::int64_t cols) {
  return {
      {"dtype", field_value(options.dtype)},
      {"cols", cols},
      {"loss", field_value(options.outputs != LossOutputs::gradient)},
      {"gradient", field_value(options.outputs != LossOutputs::loss)},
      {"gamma_is_2", field_value(options.squared)},
  };
}

}  // namespace kiln::ops
