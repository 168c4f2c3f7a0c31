#include <algorithm>
#include <array>

#include "ops/attention/order.hpp"
#include "ops/attention/plan.hpp"
#include "ops/common/row_plan.hpp"
#include "ops/families.hpp"

namespace kiln::ops {
namespace {

constexpr KernelFile query_tiles_file = shipped_file("attention/query_tiles.cu");

using BackwardMaps = BackwardMapsOf<TensorMap>;

KernelName prepare_kernel(const AttentionVariant& variant, const AttentionTiles& tiles) {
  return {query_tiles_file, "kiln::prepare_query_tiles", variant.plain(), tiles.queries};
}

KernelName finish_kernel(const AttentionVariant& variant, const AttentionTiles& tiles) {
  return {query_tiles_file, "kiln::finish_query_tiles", variant.plain(), tiles.queries};
}

/// Lays out the scratch memory: the sums of dq, the terms of the rows, and the two schedules.
struct BackwardScratch {
  BackwardScratch(const AttentionVariant& variant, const AttentionSizes& sizes, const AttentionTiles& tiles,
                  bool is_sliced)
      : queries(AttentionOrder::of_queries(sizes, tiles.queries)),
        keys(AttentionOrder::of_keys(sizes, tiles.keys, is_sliced ? variant.slices() : 1)),
        terms_start(queries.items() * tiles.queries * variant.sliced_width() * sizeof(float)),
        key_schedule_start(
            terms_start + queries.items() * (row_terms_bytes(tiles.queries) + tiles.queries * sizeof(float))),
        query_schedule_start(key_schedule_start + keys.schedule_bytes()),
        bytes(query_schedule_start + queries.schedule_bytes()) {}

  AttentionOrder queries;
  AttentionOrder keys;
  std::size_t terms_start;
  std::size_t key_schedule_start;
  std::size_t query_schedule_start;
  std::size_t bytes;
};

struct AttentionBackward {
  using Args = AttentionBackwardArgs;
  static constexpr std::string_view name = "attention_backward";
  static constexpr std::string_view summary = "the gradients of attention";
  static constexpr std::string_view common_problems = "dtype=bf16 head_size=64,128";

  static constexpr auto arguments =
      concatenate(attention_inputs<Args>,
                  std::array{
                      input<&Args::o>("o", heads_of(query_shape)),
                      input<&Args::statistics>("statistics", statistics_rules(false)),
                      input<&Args::d_o>("d_o", heads_of(query_shape)),
                      output<&Args::dq>("dq", heads_of(query_shape)),
                      output<&Args::dk>("dk", heads_of(key_shape)),
                      output<&Args::dv>("dv", heads_of(key_shape)),
                      setting<&Args::unordered>("unordered"),
                  },
                  attention_options<Args>);
  static constexpr auto fields = attention_fields;

  static void check(const Checked<AttentionBackward>& a) { check_attention(a, a->q, a->k, a->options); }

  static AttentionPlan plan(const Problem<AttentionBackward>& p, const Gpu& gpu) {
    return uses_wgmma(p, gpu) ? plan_hopper_backward(variant_of(p))
                              : plan_portable_backward(variant_of(p), gpu);
  }

  static std::vector<KernelName> kernels(const Problem<AttentionBackward>& p, const Gpu& gpu) {
    const AttentionPlan main = plan(p, gpu);
    return {schedule_kernel(), prepare_kernel(variant_of(p), main.tiles), main.kernel,
            finish_kernel(variant_of(p), main.tiles)};
  }

  static std::size_t workspace_bytes(const Call& call, const Checked<AttentionBackward>& a) {
    const AttentionSizes sizes(a->q, a->k, a->options.query_offsets);
    return BackwardScratch(variant_of(a.problem), sizes, plan(a.problem, call.gpu()).tiles,
                           uses_wgmma(a.problem, call.gpu()))
        .bytes;
  }

  static AttentionBackwardParams params_of(const Call& call, const Checked<AttentionBackward>& a,
                                           const AttentionSizes& sizes) {
    AttentionBackwardParams params{};
    params.forward = attention_params(sizes, a->options, a->status);
    params.forward.q = head_rows(call, a->q, Use::read);
    params.forward.k = head_rows(call, a->k, Use::read);
    params.forward.v = head_rows(call, a->v, Use::read);
    params.forward.o = head_rows(call, a->o, Use::read);
    params.forward.statistics = plain_head_rows(a->statistics);
    params.d_o = head_rows(call, a->d_o, Use::read);
    params.dq = head_rows(call, a->dq, Use::write);
    params.dk = head_rows(call, a->dk, Use::write);
    params.dv = head_rows(call, a->dv, Use::write);
    params.is_ordered = a->unordered ? 0 : 1;
    params.has_vector_adds = call.gpu().major >= 9 ? 1 : 0;
    return params;
  }

  static void run(const Call& call, const Checked<AttentionBackward>& a) {
    if (a->q.size() == 0 && a->k.size() == 0) {
      return;
    }

    const Gpu gpu = call.gpu();
    const AttentionSizes sizes(a->q, a->k, a->options.query_offsets);
    const AttentionVariant variant = variant_of(a.problem);
    AttentionPlan main = plan(a.problem, gpu);
    const AttentionTiles& tiles = main.tiles;
    const BackwardScratch layout(variant, sizes, tiles, uses_wgmma(a.problem, gpu));
    const Scratch scratch(call, a->workspace, layout.bytes);

    AttentionBackwardParams params = params_of(call, a, sizes);
    params.forward.order = layout.keys.with(scratch.as<char>() + layout.key_schedule_start);
    params.query_order = layout.queries.with(scratch.as<char>() + layout.query_schedule_start);
    params.dq_sums = scratch.as<float>();
    params.row_terms = scratch.as<char>() + layout.terms_start;
    params.slots_per_head = static_cast<int>(layout.queries.most_tiles());
    params.slots_per_sequence = sizes.is_packed ? 1 : params.query_order.tiles;

    // Without queries or without keys, the other side's gradients are still filled with zeros.
    const LaunchConfig query_tiles{.grid = layout.queries.items(), .block = query_tile_threads};
    launch_schedule(call, params.forward.batch, std::array{params.forward.order, params.query_order});
    if (a->q.size() > 0) {
      call.launch(prepare_kernel(variant, tiles), query_tiles, params);
    }
    if (a->k.size() > 0 && uses_wgmma(a.problem, gpu)) {
      const AttentionParams& forward = params.forward;
      main.config.grid = std::min<std::int64_t>(layout.keys.items(), gpu.multiprocessors);
      call.launch(main, params,
                  BackwardMaps{map_of_rows(call, forward.q, a->q, tiles.queries),
                               map_of_rows(call, forward.k, a->k, tiles.keys),
                               map_of_rows(call, forward.v, a->v, tiles.keys),
                               map_of_rows(call, params.d_o, a->d_o, tiles.queries)});
    } else if (a->k.size() > 0) {
      main.config.grid = layout.keys.items();
      call.launch(main, params);
    }
    if (a->q.size() > 0) {
      call.launch(finish_kernel(variant, tiles), query_tiles, params);
    }
  }
};

}  // namespace

Operations attention_backward_operations() {
  return operations_of<AttentionBackward>();
}

void attention_backward(Runtime& runtime, const AttentionBackwardArgs& args, StreamRef stream) {
  run<AttentionBackward>(runtime, args, stream);
}

std::size_t workspace_bytes(Runtime& runtime, const AttentionBackwardArgs& args, StreamRef stream) {
  return workspace_bytes_of<AttentionBackward>(runtime, args, stream);
}

}  // namespace kiln::ops
