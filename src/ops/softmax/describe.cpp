#include "ops/softmax/describe.hpp"

namespace kiln::ops {
namespace {

template <Pass Which>
std::vector<Recipe> softmax_kernels(const Problem& problem, cuda::Capability gpu) {
  const SoftmaxOptions options{Which, problem.dtype("dtype"), Which == Pass::forward && problem.flag("mask"),
                               problem.flag("causal")};
  return distinct_recipes(problems_up_to(problem.count("max_cols"), pack_size_for({options.dtype})),
                          [&](const RowProblem& rows) { return choose_softmax(options, rows, gpu); });
}

template <Pass Which>
Operation describe_either_softmax(std::string_view name, std::string_view summary) {
  return {
      .name = name,
      .summary = summary,
      .fields = {{"dtype", FieldType::dtype, "", "type of the tensors"},
                 {"causal", FieldType::flag, "false", "whether later keys are hidden"},
                 {"max_cols", FieldType::count, "1048576",
                  "the longest row; the default covers every length"}},
      .common = {{{"dtype", {"bf16"}}, {"causal", {"false", "true"}}, {"max_cols", {"4096"}}}},
      .kernels = softmax_kernels<Which>,
  };
}

}  // namespace

Operation describe_softmax() {
  Operation operation =
      describe_either_softmax<Pass::forward>("softmax", "scaled softmax along the last axis");
  operation.fields.push_back({"mask", FieldType::flag, "false", "whether there is a mask"});
  return operation;
}

Operation describe_softmax_backward() {
  return describe_either_softmax<Pass::backward>("softmax_backward", "the gradient of softmax");
}

/// The length varies from call to call, so every length is warmed.
FieldValues fields_of(const SoftmaxOptions& options, std::int64_t /*unused*/) {
  return {{"dtype", field_value(options.dtype)},
          {"causal", field_value(options.causal)},
          {"mask", field_value(options.masked)}};
}

}  // namespace kiln::ops
