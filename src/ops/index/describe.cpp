#include "ops/index/describe.hpp"

#include "ops/common/row_plan.hpp"

namespace kiln::ops {
namespace {

template <IndexTask Which>
std::vector<Recipe> index_kernels(const Problem& problem, cuda::Capability /*gpu*/) {
  const DType dtype = problem.dtype("dtype");
  std::vector<Recipe> recipes;
  for (const int pack_size : {pack_size_for({dtype}), 1}) {
    const IndexVariant variant{{Which, dtype}, static_cast<std::uint8_t>(pack_size)};
    recipes.push_back(variant.recipe());
    if (Which != IndexTask::forward) {
      recipes.push_back(variant.rounding().recipe());
    }
  }
  return recipes;
}

template <IndexTask Which>
Operation describe_index(std::string_view summary) {
  return {index_name(Which),
          summary,
          {{"dtype", FieldType::dtype, "", "type of the matrices"}},
          {{{"dtype", {"f32", "bf16"}}}},
          index_kernels<Which>};
}

}  // namespace

std::vector<Operation> describe_index_operations() {
  return {describe_index<IndexTask::forward>("rows picked by an index, times other rows"),
          describe_index<IndexTask::backward>("the gradients of index_multiply"),
          describe_index<IndexTask::double_backward>("the gradients of index_multiply_backward")};
}

FieldValues fields_of(const IndexOptions& options, std::int64_t /*unused*/) {
  return {{"dtype", field_value(options.dtype)}};
}

}  // namespace kiln::ops
