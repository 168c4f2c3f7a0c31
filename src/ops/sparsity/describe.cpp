#include "ops/sparsity/describe.hpp"

namespace kiln::ops {

Operation describe_permutation_search() {
  return {
      .name = sparsity_operation,
      .summary =
          "an order of columns for 2:4 sparsity, with kept_magnitude, score_permutations and score_swaps",
      .fields = {{"dtype", FieldType::dtype, "", "type of the weight"}},
      .common = {{{"dtype", {"f32"}}}},
      .kernels =
          [](const Problem& problem, cuda::Capability /*gpu*/) {
            using enum SparsityTask;
            return distinct_recipes(
                std::array{kept_magnitude, score_permutations, score_swaps, total_kept_magnitude},
                [&](SparsityTask task) { return SparsityVariant{{problem.dtype("dtype")}, task}; });
          },
  };
}

FieldValues fields_of(const SparsityOptions& options, std::int64_t /*unused*/) {
  return {{"dtype", field_value(options.dtype)}};
}

}  // namespace kiln::ops
