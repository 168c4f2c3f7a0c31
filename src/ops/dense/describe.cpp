#include "ops/dense/describe.hpp"

#include <functional>

#include "runtime/products.hpp"

namespace kiln::ops {
namespace {

template <DenseOp Op>
std::vector<Recipe> dense_kernels(const Problem& problem, cuda::Capability /*gpu*/) {
  const DType dtype = problem.dtype("dtype");
  const auto own_or_f32 = [&](std::string_view field) {
    if (problem.dtype(field) != dtype && problem.dtype(field) != DType::f32) {
      fail(ErrorCode::invalid_argument, "{} is {}, but must be f32 or dtype, which is {}", field,
           name_of(problem.dtype(field)), name_of(dtype));
    }
    return problem.dtype(field);
  };
  const DenseOptions options{Op, dtype, Op == DenseOp::linear ? own_or_f32("in_dtype") : dtype,
                             Op == DenseOp::linear_backward ? dtype : own_or_f32("out_dtype"),
                             problem.dtype("bias_dtype")};
  return distinct_recipes(all_dense_kernels(options), std::identity());
}

std::size_t product_scratch(const Problem& /*problem*/, const detail::Device& device) {
  return detail::Products::most_scratch_bytes(device);
}

template <DenseOp Op>
Operation describe_dense(std::string_view summary, std::vector<Field> fields) {
  return {dense_name(Op),  summary, std::move(fields), {{{"dtype", {"bf16"}}}}, dense_kernels<Op>,
          product_scratch, true};
}

constexpr Field factor_field{"dtype", FieldType::dtype, "", "type of the factors"};
constexpr Field result_field{"out_dtype", FieldType::dtype, "dtype", "type of the result"};
constexpr Field bias_field{"bias_dtype", FieldType::dtype, "out_dtype", "type of the bias"};

}  // namespace

Operation describe_matmul() {
  return describe_dense<DenseOp::matmul>("matrix product", {factor_field, result_field, bias_field});
}

Operation describe_linear() {
  return describe_dense<DenseOp::linear>(
      "a dense layer, also of mlp and linear_gelu_linear",
      {factor_field, {"in_dtype", FieldType::dtype, "dtype", "type of x"}, result_field, bias_field});
}

Operation describe_linear_backward() {
  return describe_dense<DenseOp::linear_backward>(
      "the gradients of such a layer",
      {factor_field, {"bias_dtype", FieldType::dtype, "dtype", "type of dbias"}});
}

FieldValues fields_of(const DenseOptions& options, std::int64_t /*unused*/) {
  return {{"dtype", field_value(options.dtype)},
          {"in_dtype", field_value(options.in)},
          {"out_dtype", field_value(options.out)},
          {"bias_dtype", field_value(options.bias)}};
}

}  // namespace kiln::ops
