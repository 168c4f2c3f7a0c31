#include "ops/norm/describe.hpp"

#include "ops/norm/check.hpp"
#include "ops/norm/choose.hpp"

namespace kiln::ops {
namespace {

template <Norm Kind>
std::vector<Recipe> norm_kernels(const Problem& problem, cuda::Capability gpu) {
  const bool has_weight = problem.flag("weight");
  const bool has_bias = Kind == Norm::layer && problem.flag("bias");
  const NormOptions options{
      .kind = Kind,
      .x = problem.dtype("dtype"),
      .parameters = problem.dtype(has_weight || has_bias ? "weight_dtype" : "dtype"),
      .y = problem.dtype("out_dtype"),
      .has_weight = has_weight,
      .has_bias = has_bias,
  };

  const NormVariant aligned = choose_norm(options, problem.count("cols"), Alignment::packs, gpu);
  const NormVariant unaligned = choose_norm(options, problem.count("cols"), Alignment::elements, gpu);
  if (aligned.plan.alignment == unaligned.plan.alignment) {
    return {unaligned.recipe()};
  }
  return {aligned.recipe(), unaligned.recipe()};
}

template <Norm Kind>
Operation describe_norm(std::string_view summary) {
  return {
      .name = name_of(Kind),
      .summary = summary,
      .fields =
          {
              {"dtype", FieldType::dtype, "", "type of x"},
              {"cols", FieldType::count, "", "elements in the normalised axes"},
              {"weight_dtype", FieldType::dtype, "dtype", "type of the parameters"},
              {"out_dtype", FieldType::dtype, "dtype", "type of y"},
              {"weight", FieldType::flag, "true", "whether there is a weight"},
          },
      .common = {{{"dtype", {"f32", "f16", "bf16"}}, {"cols", {"768", "1024", "2048", "4096", "8192"}}}},
      .kernels = norm_kernels<Kind>,
  };
}

}  // namespace

Operation describe_layer_norm() {
  Operation operation = describe_norm<Norm::layer>("layer norm over trailing axes, forward");
  operation.fields.push_back({"bias", FieldType::flag, "weight", "whether there is a bias"});
  return operation;
}

Operation describe_rms_norm() {
  return describe_norm<Norm::rms>("RMS norm over trailing axes, forward");
}

}  // namespace kiln::ops
