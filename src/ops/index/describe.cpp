#include "ops/index/describe.hpp"

namespace kiln::ops {
namespace {

template <IndexTask Which>
std::vector<Recipe> index_kernels(const Problem& problem, cuda::Capability /*gpu*/) {
  const IndexOptions options{Which, problem.dtype("dtype")};
  const IndexVariant packed{options, options.widest_pack()};
  const IndexVariant single{options, 1};
  if (Which == IndexTask::forward) {
    return {packed.recipe(), single.recipe(), single.as_run().recipe()};
  }
  return {packed.recipe(), single.recipe(), single.as_run().recipe(), packed.rounding().recipe(),
          single.rounding().recipe()};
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
