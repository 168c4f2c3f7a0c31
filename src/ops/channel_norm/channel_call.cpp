#include "ops/channel_norm/channel_call.hpp"

#include "ops/channel_norm/describe.hpp"

namespace kiln::ops {
namespace {

std::int64_t reducing_blocks(const CheckedChannelNorm& checked, const detail::Device& device) {
  return std::int64_t{device.multiprocessors} *
         (checked.options.pass == Pass::forward ? resident_moment_blocks : resident_gradient_blocks);
}

/// 0 without a communicator.
std::int64_t rank_count(detail::RuntimeState& state, const CheckedChannelNorm& checked) {
  return checked.communicator != nullptr ? state.nccl().ranks(checked.communicator) : 0;
}

std::int64_t coefficient_floats(const ChannelLayer& layer) {
  return static_cast<int>(Coefficient::count) * layer.slabs * layer.channels;
}

std::size_t channel_scratch_bytes(const ChannelLayer& layer, std::int64_t band_floats, std::int64_t ranks) {
  return sizeof(float) * (coefficient_floats(layer) + band_floats + (ranks + 1) * layer.record_size());
}

ChannelMergeParams merging(const CheckedChannelNorm& checked, const ChannelLayer& layer, Records records) {
  ChannelMergeParams params = checked.merge;
  params.layer = layer;
  params.records = records.data;
  params.records_per_slab = records.count;
  return params;
}

/// For a kernel of merges.cu that reduces over so many `rows` for each of the `columns`.
void launch_merge(const Call& call, const ChannelVariant& variant, std::int64_t rows, std::int64_t columns,
                  ChannelMergeParams params) {
  // All of a thread's loads are then in flight at once.
  constexpr std::int64_t rows_per_thread = 4;

  params.depth = std::bit_ceil(
      static_cast<unsigned>(std::clamp<std::int64_t>(divide_up(rows, rows_per_thread), 1, merge_threads)));
  if (columns > 0) {
    call.launch(variant, {.grid = divide_up(columns, merge_threads / params.depth), .block = merge_threads},
                params);
  }
}

}  // namespace

void launch_parameter_totals(const Call& call, const CheckedChannelNorm& checked, const ChannelLayer& layer,
                             Records records, float scale, float* record) {
  ChannelMergeParams params = merging(checked, layer, records);
  params.gradient_scale = scale;
  params.record = record;
  if (record != nullptr || params.dweight.data != nullptr || params.dbias.data != nullptr) {
    launch_merge(call, {checked.options, ChannelTask::total_parameter_gradients}, layer.slabs * records.count,
                 layer.channels, params);
  }
}

ChannelCall::ChannelCall(Runtime& runtime, const CheckedChannelNorm& checked, StreamRef stream)
    : checked_(checked),
      call_(runtime, stream, {checked.options.operation(), checked.options}, {}),
      bands_(plan_few_tiles(checked.tiles, reducing_blocks(checked, call_.device()))),
      ranks_(rank_count(call_.state(), checked)),
      scratch_(call_, checked.workspace,
               channel_scratch_bytes(checked.layer, bands_.bands() * checked.layer.record_size(), ranks_)),
      layer_(checked.layer),
      band_records_(scratch_.floats() + coefficient_floats(layer_)) {
  checked.footprint.check_pointers(call_);
  layer_.coefficients = scratch_.floats();
}

std::size_t ChannelCall::most_scratch_bytes(Runtime& runtime, const CheckedChannelNorm& checked,
                                            StreamRef stream) {
  const Call call(runtime, stream, {checked.options.operation(), checked.options}, {});
  const ChannelLayer& layer = checked.layer;
  const std::int64_t blocks = reducing_blocks(checked, call.device());
  return channel_scratch_bytes(layer,
                               2 * most_band_columns(layer.slabs, layer.channels, blocks) +
                                   std::max<std::int64_t>(layer.slabs, blocks),
                               rank_count(call.state(), checked));
}

Records ChannelCall::reduce() const {
  ChannelPassParams params = checked_.pass;
  params.tiling = bands_.tiling;
  params.layer = layer_;
  params.records = band_records_;
  if (layer_.slabs > 0) {
    const ChannelTask task =
        checked_.options.pass == Pass::forward ? ChannelTask::moments : ChannelTask::gradient_sums;
    call_.launch(ChannelVariant{checked_.options, task, checked_.pack_size}, bands_.launch_config(), params);
  }
  return {band_records_, bands_.tiling.row_blocks};
}

void ChannelCall::summarize(Records bands, float* record) const {
  if (checked_.options.pass == Pass::backward) {
    total_parameter_gradients(bands, 1, record);
  } else {
    ChannelMergeParams params = merging(checked_, layer_, bands);
    params.record = record;
    merge_groups(ChannelTask::merge_moments, params);
  }
}

Records ChannelCall::exchange(Records bands) const {
  float* const own = band_records_ + bands_.bands() * layer_.record_size();
  float* const all = own + layer_.record_size();
  summarize(bands, own);
  call_.state().nccl().all_gather(checked_.communicator, own, all, layer_.record_size(),
                                  call_.scope().stream());
  return {all, ranks_};
}

void ChannelCall::use_moments(Records records, Statistics statistics) const {
  ChannelMergeParams params = merging(checked_, layer_, records);
  params.statistics = statistics;
  merge_groups(ChannelTask::merge_moments, params);
}

void ChannelCall::use_gradient_sums(Records records) const {
  merge_groups(ChannelTask::merge_gradient_sums, merging(checked_, layer_, records));
}

void ChannelCall::total_parameter_gradients(Records records, float scale, float* record) const {
  launch_parameter_totals(call_, checked_, layer_, records, scale, record);
}

void ChannelCall::apply() const {
  // A thread loads its coefficients once for them all, and backward it has more.
  const int rounds = checked_.options.pass == Pass::forward ? 1 : 2;

  const TilePlan plan = plan_tiles(checked_.tiles, rounds);
  ChannelVariant variant{
      checked_.options,
      checked_.options.pass == Pass::forward ? ChannelTask::apply : ChannelTask::apply_backward,
      checked_.pack_size};
  ChannelPassParams params = checked_.pass;
  params.tiling = plan.tiling;
  params.layer = layer_;
  if (params.dresidual.data != nullptr) {
    variant.options = without_gate(variant.options);
    params.dy = {params.dresidual.data, params.dresidual.stride, params.dresidual.batch_stride};
  }
  if (layer_.slabs * checked_.tiles.rows > 0) {
    call_.launch(variant, plan.launch_config(), params);
  }
}

void ChannelCall::merge_groups(ChannelTask task, const ChannelMergeParams& params) const {
  launch_merge(call_, {checked_.options, task}, params.records_per_slab * layer_.group_size,
               layer_.slabs * layer_.groups(), params);
}

}  // namespace kiln::ops
