#include "ops/common/row_plan.hpp"
#include "ops/common/scratch.hpp"
#include "ops/sparsity/check.hpp"
#include "ops/sparsity/describe.hpp"

namespace kiln::ops {
namespace {

constexpr std::size_t kept_partial_bytes = most_kept_blocks * sizeof(float);

void launch_scoring(Runtime& runtime, const CheckedSparsity& checked, std::int64_t blocks, StreamRef stream) {
  if (blocks > 0) {
    const Call call(runtime, stream, {sparsity_operation, checked.variant.options}, {});
    checked.footprint.check_pointers(call);
    call.launch(checked.variant, {.grid = blocks, .block = scoring_threads}, checked.params);
  }
}

}  // namespace

void kept_magnitude(Runtime& runtime, const KeptMagnitudeArgs& args, StreamRef stream) {
  auto [variant, params, footprint] = check_sparsity(args);
  const Call call(runtime, stream, {sparsity_operation, variant.options}, {});
  footprint.check_pointers(call);
  const Scratch partials(call.settings(), call.scope(), variant.name(), args.workspace, kept_partial_bytes);
  params.partials = partials.floats();
  params.count = std::clamp<std::int64_t>(
      divide_up(params.rows * params.cols / stripe_columns, scoring_threads), 1, most_kept_blocks);

  call.launch(variant, {.grid = params.count, .block = scoring_threads}, params);
  call.launch(SparsityVariant{variant.options, SparsityTask::total_kept_magnitude},
              {.block = most_kept_blocks}, params);
}

std::size_t workspace_bytes(Runtime& /*runtime*/, const KeptMagnitudeArgs& args, StreamRef /*stream*/) {
  check_sparsity(args);
  return kept_partial_bytes;
}

void score_permutations(Runtime& runtime, const ScorePermutationsArgs& args, StreamRef stream) {
  const CheckedSparsity checked = check_sparsity(args);
  launch_scoring(runtime, checked, checked.params.count, stream);
}

void score_swaps(Runtime& runtime, const ScoreSwapsArgs& args, StreamRef stream) {
  const CheckedSparsity checked = check_sparsity(args);
  launch_scoring(runtime, checked, divide_up(checked.params.count * swaps_per_pair, scoring_threads), stream);
}

}  // namespace kiln::ops
