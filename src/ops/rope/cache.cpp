#include <limits>

#include <kiln/ops/rope.hpp>

#include "ops/common/indices.hpp"
#include "ops/families.hpp"
#include "ops/rope/heads.hpp"

namespace kiln::ops {
namespace {

constexpr KernelFile rope_cache_file = shipped_file("rope/cache.cu");

/// Describes a tensor that is [batch, heads, tokens, features], or that is left out.
RopeHeads cached_heads(const Rows& tensor) {
  if (tensor.layout == nullptr) {
    return {nullptr, {0, 0, 0, 1}};
  }
  const auto stride = [&](int back) { return stride_from_end(*tensor.layout, back); };
  return {tensor.as(), {.position = stride(1), .batch = stride(3), .head = stride(2), .feature = stride(0)}};
}

struct RopeAndCache {
  using Args = RopeAndCacheArgs;
  static constexpr std::string_view name = "rope_and_cache";
  static constexpr std::string_view summary = "rotary embedding by position, into a cache of keys and values";
  static constexpr std::string_view common_problems = "dtype=bf16 features=64,128";

  static constexpr std::string_view q_shape = "batch, heads, tokens, features";
  static constexpr std::string_view k_shape = "batch, key_heads, tokens, features";
  static constexpr TensorRules cache{
      .shape = "pages, key_heads, capacity, features", .type_of = "k", .strides = Strides::any};

  static constexpr std::array arguments = {
      input<&Args::k>("k", {.shape = k_shape, .strides = Strides::any}),
      input<&Args::v>("v", {.type_of = "k", .strides = Strides::any}),
      input<&Args::q>("q", {.shape = q_shape, .type_of = "k", .optional = true, .strides = Strides::any}),
      input<&Args::position_ids>("position_ids", index_rules("batch, tokens")),
      input<&Args::cos>("cos", {.shape = "positions, rotated", .optional = true}),
      input<&Args::sin>("sin", {.shape = "positions, rotated", .type_of = "cos", .optional = true}),
      input<&Args::page_table>("page_table",
                               {.shape = "batch, most_pages", .types = DType::i32, .optional = true}),
      output<&Args::rotated_q>(
          "rotated_q",
          {.shape = q_shape, .type_of = "k", .optional = true, .may_be = "q", .strides = Strides::any}),
      update<&Args::k_cache>("k_cache", cache),
      update<&Args::v_cache>("v_cache", cache),
      choice<&Args::pairing>("pairing", "halves interleaved"),
      status_word<Args>(),
  };

  static constexpr std::array fields = {
      dtype_field("dtype", {.of = "k"}),
      count_field("features", {.meaning = "features of a head"}),
      flag_field("rotates", {.of = "cos", .fallback = "true"}),
      rotated_field,
      rope_table_field,
      interleaved_field,
  };

  static void check(const Checked<RopeAndCache>& a) {
    if (a.has("cos") || a.has("sin")) {
      a.require("cos");
      a.require("sin");
      check_rope_table(a, a["cos"], a["k"], true);
    }
    if (a.has("q") || a.has("rotated_q")) {
      a.require("q");
      a.require("rotated_q");
      a.require("cos");
    }
    if (!a.has("page_table") && a.size("pages") != a.size("batch")) {
      refuse(a, "k_cache has a batch of {}, but k has one of {}. A paged cache needs a page_table",
             a.size("pages"), a.size("batch"));
    }
    if (a.size("key_heads") == 0 && a->q.size() > 0 && a.has("q")) {
      a.refuse("q has heads, but k has none");
    }
    if (std::max(a.size("features"), a.size("heads") + 2 * a.size("key_heads")) > max_rope_features) {
      a.refuse("a token can have at most 2^30 heads, and a head as many features");
    }
  }

  /// A row of the batch is one head of one token.
  static Plan plan(const Problem<RopeAndCache>& p, const Batch& batch, const Gpu& /*gpu*/) {
    const auto features = static_cast<int>(p.count("features"));
    const int rotated = p.flag("rotates") ? static_cast<int>(p.count("rotated")) : 0;
    const int pack_size = rope_pack_size(p.dtype("dtype"), batch.alignment, features, rotated);
    return {{rope_cache_file, "kiln::rope_and_cache", p.dtype("dtype"), p.dtype("table_dtype"),
             p.flag("interleaved"), features, rotated, pack_size},
            rope_launch_config(batch.rows, features / pack_size)};
  }

  static std::vector<KernelName> kernels(const Problem<RopeAndCache>& p, const Gpu& gpu) {
    check_rope_widths(p.count("features"), p.flag("rotates") ? p.count("rotated") : 0);
    return planned_kernels(p, gpu);
  }

  /// Returns how many positions both the cache and the tables have.
  static std::int64_t positions_of(const Checked<RopeAndCache>& a) {
    constexpr std::int64_t longest = std::numeric_limits<std::int32_t>::max();
    const std::int64_t pages = a.has("page_table") ? a.size("most_pages") : 1;
    const std::int64_t cached = std::min(a.size("capacity"), longest) * std::min(pages, longest);
    return a.has("cos") ? std::min(cached, a.size("positions")) : cached;
  }

  static void run(const Call& call, const Checked<RopeAndCache>& a) {
    if (a->k.size() == 0) {
      return;
    }

    const RopeCacheParams params{
        .from = {cached_heads(a["k"]), cached_heads(a["v"]), cached_heads(a["q"])},
        .to = {cached_heads(a["k_cache"]), cached_heads(a["v_cache"]), cached_heads(a["rotated_q"])},
        .tables = {a["cos"].data, a["sin"].data, a["cos"].stride, a["sin"].stride},
        .ids = indices_of(a["position_ids"]),
        .page_table = a["page_table"].as<const int>(),
        .status = a->status,
        .tokens = a->position_ids.size(),
        .sample_tokens = a.size("tokens"),
        .positions = positions_of(a),
        .pages = a.size("pages"),
        .page_rows = a.size("capacity"),
        .page_table_stride = a["page_table"].stride,
        .query_heads = a.has("q") ? static_cast<int>(a.size("heads")) : 0,
        .key_heads = static_cast<int>(a.size("key_heads"))};

    const int pack_size = pack_size_for({a->k.dtype()});
    const auto is_in_packs = [&](const RopeHeads& it) {
      return has_heads_in_packs(it.data, it.strides, pack_size);
    };
    const bool in_packs =
        std::ranges::all_of(params.from, is_in_packs) && std::ranges::all_of(params.to, is_in_packs);
    const Batch batch{params.tokens * (params.query_heads + 2 * params.key_heads),
                      in_packs ? alignment_of({&a["cos"], &a["sin"]}, pack_size) : Alignment::elements};
    call.launch(plan(a.problem, batch, call.gpu()), params);
  }
};

}  // namespace

Operations rope_cache_operations() {
  return operations_of<RopeAndCache>();
}

void rope_and_cache(Runtime& runtime, const RopeAndCacheArgs& args, StreamRef stream) {
  run<RopeAndCache>(runtime, args, stream);
}

}  // namespace kiln::ops
