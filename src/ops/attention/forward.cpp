#include <algorithm>

#include "ops/attention/order.hpp"
#include "ops/attention/splits.hpp"
#include "ops/families.hpp"

namespace kiln::ops {
namespace {

using ForwardMaps = ForwardMapsOf<TensorMap>;

struct Attention {
  using Args = AttentionArgs;
  static constexpr std::string_view name = "attention";
  static constexpr std::string_view summary = "scaled dot-product attention";
  static constexpr std::string_view common_problems = "dtype=bf16 head_size=64,128";

  static constexpr auto arguments =
      concatenate(attention_inputs<Args>,
                  std::array{output<&Args::o>("o", heads_of(query_shape)),
                             output<&Args::statistics>("statistics", statistics_rules(true))},
                  attention_options<Args>);
  static constexpr auto fields = attention_fields;

  static void check(const Checked<Attention>& a) { check_attention(a, a->q, a->k, a->options); }

  static AttentionPlan plan(const Problem<Attention>& p, const Gpu& gpu) {
    return uses_wgmma(p, gpu) ? plan_hopper_forward(variant_of(p))
                              : plan_portable_forward(variant_of(p), gpu);
  }

  static bool can_split_keys(const Problem<Attention>& p) {
    return p.count("mask") == no_dtype && !p.flag("dropout");
  }

  static std::vector<KernelName> kernels(const Problem<Attention>& p, const Gpu& gpu) {
    std::vector kernels = can_split_keys(p) ? KeySplits::kernels(variant_of(p)) : std::vector<KernelName>();
    kernels.insert(kernels.end(), {plan(p, gpu).kernel, schedule_kernel()});
    return kernels;
  }

  /// Says whether the queries are so few, and the keys so many, that tiles of queries would leave the GPU
  /// idle.
  static bool splits_keys(const Checked<Attention>& a, const AttentionSizes& sizes) {
    return can_split_keys(a.problem) && !sizes.is_packed && sizes.queries <= 16 &&
           sizes.keys >= 16 * sizes.queries;
  }

  /// Plans a call whose items of work are tiles of queries.
  struct Tiled {
    Tiled(const Checked<Attention>& a, const AttentionSizes& sizes, const Gpu& gpu)
        : is_persistent(uses_wgmma(a.problem, gpu)),
          plan(Attention::plan(a.problem, gpu)),
          order(AttentionOrder::of_queries(sizes, plan.tiles.queries)),
          blocks(is_persistent ? std::min<std::int64_t>(order.items(), gpu.multiprocessors) : order.items()),
          workspace_bytes(sizes.is_packed || blocks < order.items() ? order.schedule_bytes() : 0) {}

    bool is_persistent;  ///< whether a block takes several items
    AttentionPlan plan;
    AttentionOrder order;
    std::int64_t blocks;
    std::size_t workspace_bytes;
  };

  static std::size_t workspace_bytes(const Call& call, const Checked<Attention>& a) {
    const AttentionSizes sizes(a->q, a->k, a->options.query_offsets);
    return splits_keys(a, sizes) ? KeySplits(variant_of(a.problem), sizes, call.gpu()).workspace_bytes()
                                 : Tiled(a, sizes, call.gpu()).workspace_bytes;
  }

  static void run(const Call& call, const Checked<Attention>& a) {
    if (a->q.size() == 0) {
      return;
    }

    const AttentionSizes sizes(a->q, a->k, a->options.query_offsets);
    AttentionParams params = attention_params(sizes, a->options, a->status);
    params.q = head_rows(call, a->q, Use::read);
    params.k = head_rows(call, a->k, Use::read);
    params.v = head_rows(call, a->v, Use::read);
    params.o = head_rows(call, a->o, Use::write);
    params.statistics = plain_head_rows(a->statistics);
    if (splits_keys(a, sizes)) {
      DecodeParams decode{};
      decode.forward = params;
      decode.pages = params.batch.sequences;
      KeySplits(variant_of(a.problem), sizes, call.gpu()).launch(call, decode, a->workspace);
      return;
    }

    Tiled tiled(a, sizes, call.gpu());
    const Scratch scratch(call, a->workspace, tiled.workspace_bytes);
    params.order = tiled.order.with(tiled.workspace_bytes > 0 ? scratch.as() : nullptr);
    if (params.order.schedule != nullptr) {
      launch_schedule(call, params.batch, {&params.order, 1});
    }

    tiled.plan.config.grid = tiled.blocks;
    if (!tiled.is_persistent) {
      call.launch(tiled.plan, params);
      return;
    }
    const AttentionTiles& tiles = tiled.plan.tiles;
    call.launch(tiled.plan, params,
                ForwardMaps{map_of_rows(call, params.q, a->q, tiles.queries),
                            map_of_rows(call, params.k, a->k, tiles.keys),
                            map_of_rows(call, params.v, a->v, tiles.keys)});
  }
};

}  // namespace

Operations attention_operations() {
  return operations_of<Attention>();
}

void attention(Runtime& runtime, const AttentionArgs& args, StreamRef stream) {
  run<Attention>(runtime, args, stream);
}

std::size_t workspace_bytes(Runtime& runtime, const AttentionArgs& args, StreamRef stream) {
  return workspace_bytes_of<Attention>(runtime, args, stream);
}

}  // namespace kiln::ops
