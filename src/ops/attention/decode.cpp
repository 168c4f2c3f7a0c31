#include "core/tensor.hpp"
#include "ops/attention/splits.hpp"
#include "ops/families.hpp"

namespace kiln::ops {
namespace {

struct AttentionDecode {
  using Args = AttentionDecodeArgs;
  static constexpr std::string_view name = "attention_decode";
  static constexpr std::string_view summary = "attention of the latest tokens to a cache of keys and values";
  static constexpr std::string_view common_problems = "dtype=bf16 head_size=64,128";

  static constexpr auto arguments = concatenate(
      attention_inputs<Args>,
      std::array{
          input<&Args::lengths>("lengths", {.shape = "batch", .types = DType::i32}),
          input<&Args::page_table>("page_table",
                                   {.shape = "batch, most_pages", .types = DType::i32, .optional = true}),
          output<&Args::o>("o", heads_of(query_shape)),
          setting<&Args::scale>("scale", attention_scales),
          setting<&Args::window_left>("window_left", range::from_zero),
          status_word<Args>(),
          workspace_argument<Args>(),
      });
  static constexpr auto fields = head_fields;

  /// Returns the sizes, with as many keys as a sample can have.
  static AttentionSizes sizes_of(const Checked<AttentionDecode>& a) {
    AttentionSizes sizes(a->q, a->k);
    if (a.has("page_table")) {
      sizes.keys = std::min<std::int64_t>(
          sizes.keys * std::min<std::int64_t>(a.size("most_pages"), longest_sequence), longest_sequence);
    }
    return sizes;
  }

  static void check(const Checked<AttentionDecode>& a) {
    check_heads(a, a->q, a->k, false);
    const std::int64_t samples = a->q.shape()[0];
    if (a.size("batch") != samples) {
      refuse(a, "lengths has {} elements, but q has a batch of {}", a.size("batch"), samples);
    }
    if (!a.has("page_table") && a->k.shape()[0] != samples) {
      refuse(a, "k has a batch of {}, but q has one of {}. A paged cache needs a page_table", a->k.shape()[0],
             samples);
    }
    if (a.size("queries") > longest_sequence) {
      refuse(a, "q has the shape {}, which is more than 2^29 rows", to_string(a->q.shape()));
    }
  }

  static std::vector<KernelName> kernels(const Problem<AttentionDecode>& p, const Gpu& /*gpu*/) {
    return KeySplits::kernels(plain_variant_of(p));
  }

  static std::size_t workspace_bytes(const Call& call, const Checked<AttentionDecode>& a) {
    return KeySplits(plain_variant_of(a.problem), sizes_of(a), call.gpu()).workspace_bytes();
  }

  static void run(const Call& call, const Checked<AttentionDecode>& a) {
    if (a->q.size() == 0) {
      return;
    }

    const AttentionSizes sizes = sizes_of(a);
    DecodeParams params{};
    params.forward = attention_params(
        sizes, {.scale = a->scale, .causal = true, .window_left = a->window_left, .key_lengths = a->lengths},
        a->status);
    params.forward.q = head_rows(call, a->q, Use::read);
    params.forward.k = head_rows(call, a->k, Use::read);
    params.forward.v = head_rows(call, a->v, Use::read);
    params.forward.o = plain_head_rows(a->o);
    params.page_table = a["page_table"].as<const int>();
    params.page_table_stride = a["page_table"].stride;
    params.pages = static_cast<int>(std::min<std::int64_t>(a->k.shape()[0], std::numeric_limits<int>::max()));
    params.page_rows = static_cast<int>(a->k.shape()[2]);
    params.ends_at_length = 1;
    KeySplits(plain_variant_of(a.problem), sizes, call.gpu()).launch(call, params, a->workspace);
  }
};

}  // namespace

Operations attention_decode_operations() {
  return operations_of<AttentionDecode>();
}

void attention_decode(Runtime& runtime, const AttentionDecodeArgs& args, StreamRef stream) {
  run<AttentionDecode>(runtime, args, stream);
}

std::size_t workspace_bytes(Runtime& runtime, const AttentionDecodeArgs& args, StreamRef stream) {
  return workspace_bytes_of<AttentionDecode>(runtime, args, stream);
}

}  // namespace kiln::ops
