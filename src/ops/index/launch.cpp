#include <kiln/memory.hpp>

#include "ops/common/scratch.hpp"
#include "ops/common/tile_plan.hpp"
#include "ops/index/check.hpp"
#include "ops/index/describe.hpp"

namespace kiln::ops {
namespace {

std::size_t index_sum_bytes(const IndexParams& params) {
  return params.da.data != nullptr ? params.sources * params.cols * sizeof(float) : 0;
}

/// It leaves `checked` with the few rows that remain.
void multiply_folded_rows(const Call& call, CheckedIndex& checked) {
  // A thread works out once for them all where its pack lies in the rows.
  constexpr int rounds = 2;

  const IndexVariant variant = checked.variant.folded();
  const TilePlan plan = plan_tiles({1, checked.folded_rows, checked.params.cols}, rounds);
  IndexParams folded = checked.params;
  folded.tiling = plan.tiling;
  folded.b.stride = folded.y.stride = folded.cols * variant.pack_size;
  call.launch(variant, plan.launch_config(), folded);

  const std::int64_t done = checked.folded_rows * variant.pack_size;
  const std::size_t bytes = done * folded.cols * size_of(variant.options.dtype);
  checked.rows -= done;
  checked.params.index += done;
  checked.params.b.data = static_cast<const std::byte*>(folded.b.data) + bytes;
  checked.params.y.data = static_cast<std::byte*>(folded.y.data) + bytes;
}

void launch_index_pass(Runtime& runtime, CheckedIndex checked, StreamRef stream) {
  auto& [variant, rows, folded_rows, params, workspace, footprint] = checked;
  const std::size_t sum_bytes = index_sum_bytes(params);
  if (rows * params.cols == 0 && sum_bytes == 0) {
    return;
  }

  const Call call(runtime, stream, {index_name(variant.options.task), variant.options}, {});
  footprint.check_pointers(call);
  const auto launch_over = [&](const IndexVariant& kernel, std::int64_t its_rows) {
    const TilePlan plan = plan_tiles({1, its_rows, checked.params.cols / kernel.pack_size});
    checked.params.tiling = plan.tiling;
    call.launch(kernel, plan.launch_config(), checked.params);
  };

  const bool sums_in_place = variant.options.dtype == DType::f32 && params.da.stride == params.cols;
  const Scratch sums(call, workspace, sums_in_place ? 0 : sum_bytes);
  if (sum_bytes > 0) {
    params.sums = sums_in_place ? static_cast<float*>(params.da.data) : sums.floats();
    zero(runtime, params.sums, sum_bytes, stream);
  }
  if (folded_rows > 0) {
    multiply_folded_rows(call, checked);
  }
  if (rows > 0) {  // that the folds have left
    launch_over(variant, rows);
  }
  if (sum_bytes > 0 && !sums_in_place) {
    launch_over(variant.rounding(), params.sources);
  }
}

}  // namespace

void index_multiply(Runtime& runtime, const IndexMultiplyArgs& args, StreamRef stream) {
  launch_index_pass(runtime, check_index_multiply(args), stream);
}

void index_multiply_backward(Runtime& runtime, const IndexMultiplyBackwardArgs& args, StreamRef stream) {
  launch_index_pass(runtime, check_index_multiply(args), stream);
}

void index_multiply_double_backward(Runtime& runtime, const IndexMultiplyDoubleBackwardArgs& args,
                                    StreamRef stream) {
  launch_index_pass(runtime, check_index_multiply(args), stream);
}

std::size_t workspace_bytes(Runtime& /*runtime*/, const IndexMultiplyBackwardArgs& args,
                            StreamRef /*stream*/) {
  return index_sum_bytes(check_index_multiply(args).params);
}

std::size_t workspace_bytes(Runtime& /*runtime*/, const IndexMultiplyDoubleBackwardArgs& args,
                            StreamRef /*stream*/) {
  return index_sum_bytes(check_index_multiply(args).params);
}

}  // namespace kiln::ops
