#include "ops/norm/describe.hpp"

#include "ops/norm/check.hpp"

namespace kiln::ops {
namespace {

template <Norm Kind>
std::vector<Recipe> norm_kernels(const Problem& problem, cuda::Capability /*gpu*/) {
  const bool has_weight = problem.flag("weight");
  const bool has_bias = Kind == Norm::layer && problem.flag("bias");
  const NormOptions options{
      .kind = Kind,
      .x = problem.dtype("dtype"),
      .residual = problem.dtype(problem.flag("residual") ? "residual_dtype" : "dtype"),
      .parameters = problem.dtype(has_weight || has_bias ? "weight_dtype" : "dtype"),
      .y = problem.dtype("out_dtype"),
      .has_residual = problem.flag("residual"),
      .has_weight = has_weight,
      .has_bias = has_bias,
  };
  return distinct_recipes(all_alignments, [&](Alignment alignment) {
    return choose_norm(options, problem.count("cols"), alignment);
  });
}

template <Norm Kind>
NormBackwardOptions backward_options(const Problem& problem) {
  const bool from_output = problem.flag("from_output");
  const bool has_weight = problem.flag("weight");
  const bool undoes_bias = Kind == Norm::layer && from_output && problem.flag("bias");
  const bool wants_dbias = Kind == Norm::layer && problem.flag("dbias");
  return {
      .kind = Kind,
      .from = from_output ? Saved::output : Saved::input,
      .saved = problem.dtype(from_output ? "y_dtype" : "x_dtype"),
      .parameters = problem.dtype(has_weight || undoes_bias ? "weight_dtype" : "dtype"),
      .dy = problem.dtype("out_dtype"),
      .dx = problem.dtype("dtype"),
      .gradients = problem.dtype(problem.flag("dweight") || wants_dbias ? "dweight_dtype" : "dtype"),
      .has_weight = has_weight,
      .has_bias = undoes_bias,
      .has_dsum = problem.flag("dsum"),
      .wants_dweight = problem.flag("dweight"),
      .wants_dbias = wants_dbias,
  };
}

template <Norm Kind>
std::size_t norm_backward_scratch(const Problem& problem, const detail::Device& device) {
  constexpr std::int64_t many_rows = 1 << 30;
  const NormBackwardOptions options = backward_options<Kind>(problem);
  return most_scratch_bytes(options, {many_rows, problem.count("cols"), options.pack_size(), {}}, device);
}

template <Norm Kind>
std::vector<Recipe> norm_backward_kernels(const Problem& problem, cuda::Capability gpu) {
  const NormBackwardOptions options = backward_options<Kind>(problem);
  std::vector<Recipe> recipes =
      distinct_recipes(problems_of_width(problem.count("cols"), options.pack_size()),
                       [&](const RowProblem& rows) { return choose_norm_backward(options, rows, gpu); });
  if (options.wants_sums()) {
    recipes.push_back(NormTotalVariant{options.gradients, options.wants_dbias}.recipe());
  }
  return recipes;
}

/// The fields of both passes, followed by `more`.
std::vector<Field> norm_fields(Norm kind, std::initializer_list<Field> more) {
  std::vector<Field> fields = {
      {"dtype", FieldType::dtype, "", "type of x and dx"},
      {"cols", FieldType::count, "", "elements in the normalised axes"},
      {"weight_dtype", FieldType::dtype, "dtype", "type of the parameters"},
      {"out_dtype", FieldType::dtype, "dtype", "type of y and dy"},
      {"weight", FieldType::flag, "true", "whether there is a weight"},
  };
  if (kind == Norm::layer) {
    fields.push_back({"bias", FieldType::flag, "weight", "whether there is a bias"});
  }
  fields.insert(fields.end(), more);
  return fields;
}

template <Norm Kind>
Operation describe_norm(std::string_view summary) {
  return {
      .name = name_of(Kind),
      .summary = summary,
      .fields = norm_fields(
          Kind, {{"residual", FieldType::flag, "false", "whether a residual is added first"},
                 {"residual_dtype", FieldType::dtype, "dtype", "type of the residual and the sum"}}),
      .common = {{{"dtype", {"f32", "f16", "bf16"}}, {"cols", {"768", "1024", "2048", "4096", "8192"}}}},
      .kernels = norm_kernels<Kind>,
  };
}

template <Norm Kind>
Operation describe_norm_backward(std::string_view summary) {
  return {
      .name = backward_name_of(Kind),
      .summary = summary,
      .fields = norm_fields(
          Kind, {{"from_output", FieldType::flag, "false", "whether y was kept in place of x"},
                 {"x_dtype", FieldType::dtype, "dtype", "type of the x that was kept, if not that of dx"},
                 {"y_dtype", FieldType::dtype, "out_dtype", "type of the y that was kept, if not that of dy"},
                 {"dsum", FieldType::flag, "false", "whether the residual sum has a gradient"},
                 {"dweight", FieldType::flag, "weight", "whether dweight is wanted"},
                 {"dweight_dtype", FieldType::dtype, "weight_dtype", "type of the parameters' gradients"}}),
      .common = {{{"dtype", {"bf16"}}, {"cols", {"768", "1024", "2048", "4096", "8192"}}}},
      .kernels = norm_backward_kernels<Kind>,
      .scratch_bytes = norm_backward_scratch<Kind>,
  };
}

}  // namespace

Operation describe_layer_norm() {
  return describe_norm<Norm::layer>("layer norm over trailing axes");
}

Operation describe_rms_norm() {
  return describe_norm<Norm::rms>("RMS norm over trailing axes");
}

Operation describe_layer_norm_backward() {
  Operation operation = describe_norm_backward<Norm::layer>("the gradients of layer_norm");
  operation.fields.push_back({"dbias", FieldType::flag, "bias", "whether dbias is wanted"});
  return operation;
}

Operation describe_rms_norm_backward() {
  return describe_norm_backward<Norm::rms>("the gradients of rms_norm");
}

FieldValues fields_of(const NormOptions& options, std::int64_t cols) {
  return {
      {"dtype", field_value(options.x)},
      {"cols", cols},
      {"weight_dtype", field_value(options.parameters)},
      {"out_dtype", field_value(options.y)},
      {"weight", field_value(options.has_weight)},
      {"bias", field_value(options.has_bias)},
      {"residual", field_value(options.has_residual)},
      {"residual_dtype", field_value(options.residual)},
  };
}

FieldValues fields_of(const NormBackwardOptions& options, std::int64_t cols) {
  const bool from_output = options.from == Saved::output;
  return {
      {"dtype", field_value(options.dx)},
      {"cols", cols},
      {"weight_dtype", field_value(options.parameters)},
      {"out_dtype", field_value(options.dy)},
      {"weight", field_value(options.has_weight)},
      {"bias", field_value(from_output ? options.has_bias : options.wants_dbias)},  // matters only from y
      {"from_output", field_value(from_output)},
      {from_output ? "y_dtype" : "x_dtype", field_value(options.saved)},
      {"dsum", field_value(options.has_dsum)},
      {"dweight", field_value(options.wants_dweight)},
      {"dweight_dtype", field_value(options.wants_sums() ? options.gradients : options.parameters)},
      {"dbias", field_value(options.wants_dbias)},
  };
}

}  // namespace kiln::ops
