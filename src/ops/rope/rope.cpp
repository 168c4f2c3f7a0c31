#include <algorithm>

#include <kiln/ops/rope.hpp>

#include "ops/common/indices.hpp"
#include "ops/families.hpp"
#include "ops/rope/heads.hpp"

namespace kiln::ops {
namespace {

constexpr KernelFile rope_file = shipped_file("rope/rope.cu");

/// Returns the strides of a tensor of heads, with 0 for each axis of one element.
RopeStrides rope_strides(const Layout& layout) {
  const auto stride = [&](int axis) { return layout.shape()[axis] > 1 ? layout.strides()[axis] : 0; };
  const int rank = layout.rank();
  return {stride(0), rank == 4 ? stride(1) : 0, stride(rank - 2), stride(rank - 1)};
}

void check_rope_heads(const CheckedArguments& checked, std::string_view name, const Dims& shape,
                      bool is_packed) {
  if (shape.rank() != (is_packed ? 3 : 4)) {
    refuse(checked, "{} has the shape {}, but must be {}", name, to_string(shape),
           is_packed ? "[tokens, heads, features] with offsets" : "[positions, batch, heads, features]");
  }
  if (std::max(shape[shape.rank() - 2], shape[shape.rank() - 1]) > max_rope_features) {
    refuse(checked, "{} has the shape {}, but can have at most 2^30 heads and features", name,
           to_string(shape));
  }
}

/// The backward pass has dy in place of x, and dx in place of y.
template <Pass Which, class A, ConstTensor A::* X, Tensor A::* Y>
struct Rope {
  static constexpr bool is_forward = Which == Pass::forward;
  static constexpr const char* x_name = is_forward ? "x" : "dy";
  static constexpr const char* y_name = is_forward ? "y" : "dx";

  using Args = A;
  static constexpr std::string_view name = is_forward ? "rope" : "rope_backward";
  static constexpr std::string_view summary =
      is_forward ? "rotary position embedding" : "the gradient of rope";
  static constexpr std::string_view common_problems = "dtype=bf16 features=64,128 cached=false,true";

  static constexpr std::string_view table_shape = "positions..., rotated";
  static constexpr std::array arguments = {
      input<X>(x_name, {.shape = "tokens..., heads, features", .strides = Strides::any}),
      input<&A::angles>("angles", {.shape = table_shape, .types = DType::f32, .optional = true}),
      input<&A::cos>("cos", {.shape = table_shape, .optional = true}),
      input<&A::sin>("sin", {.shape = table_shape, .type_of = "cos", .optional = true}),
      input<&A::offsets>("offsets", {.shape = "sequences+1", .types = DType::i32, .optional = true}),
      input<&A::position_ids>("position_ids", index_rules("tokens...", true)),
      output<Y>(y_name, {.type_of = x_name, .may_be = x_name, .strides = Strides::any}),
      choice<&A::pairing>("pairing", "halves interleaved"),
      status_word<A>(),
  };
  static constexpr std::array fields = {
      dtype_field("dtype", {.of = x_name}),
      count_field("features", {.meaning = "features of a head"}),
      rotated_field,
      flag_field(
          "cached",
          {.of = "cos", .fallback = "false", .meaning = "whether cos and sin are given, and not angles"}),
      rope_table_field,
      flag_field("packed", {.of = "offsets", .fallback = "false"}),
      interleaved_field,
  };

  /// Checks the axes of x before they are matched, or else y would be blamed for them.
  static void find_sizes(const Checked<Rope>& a) {
    if (const ConstTensor& x = a.args().*X; x.has_value()) {
      check_rope_heads(a, x_name, x.shape(),
                       a->offsets.has_value() || (a->position_ids.has_value() && x.rank() == 3));
    }
  }

  static const Rows& first_table(const Checked<Rope>& a) { return a.has("angles") ? a["angles"] : a["cos"]; }

  static void check(const Checked<Rope>& a) {
    if (a.has("angles") == (a.has("cos") || a.has("sin"))) {
      refuse(a, "needs either angles, or cos and sin, but has {}", a.has("angles") ? "both" : "neither");
    }
    if (!a.has("angles")) {
      a.require("cos");
      a.require("sin");
    }

    if (a.has("offsets") && a.has("position_ids")) {
      a.refuse("offsets and position_ids both tell the positions, so only one can be given");
    }
    check_rope_table(a, first_table(a), a[x_name], a.has("offsets") || a.has("position_ids"));
    if (a.has("offsets") && a->offsets.size() == 0) {
      a.refuse("offsets has the shape [0], but must be [sequences+1]");
    }
  }

  /// A row of the batch is a group of one token's heads, which the same threads take.
  static Plan plan(const Problem<Rope>& p, const Batch& batch, const Gpu& /*gpu*/) {
    const auto features = static_cast<int>(p.count("features"));
    const auto rotated = static_cast<int>(p.count("rotated"));
    const int pack_size = rope_pack_size(p.dtype("dtype"), batch.alignment, features, rotated);
    return {{rope_file, "kiln::rope", p.dtype("dtype"), p.dtype("table_dtype"), p.flag("cached"),
             p.flag("packed"), p.flag("interleaved"), !is_forward, features, rotated, pack_size},
            rope_launch_config(batch.rows, features / pack_size)};
  }

  static std::vector<KernelName> kernels(const Problem<Rope>& p, const Gpu& gpu) {
    check_rope_widths(p.count("features"), p.count("rotated"));
    return planned_kernels(p, gpu);
  }

  static void run(const Call& call, const Checked<Rope>& a) {
    const Rows& x = a[x_name];
    if (x.layout->size() == 0) {
      return;
    }

    const Rows& y = a[y_name];
    const Rows& table = first_table(a);
    const std::int64_t samples = x.layout->rank() == 4 ? x.layout->shape()[1] : 1;
    const RopeParams params{
        .x = x.data,
        .y = y.as(),
        .tables = {table.data, a["sin"].data, table.stride, a["sin"].stride},
        .ids = indices_of(a["position_ids"]),
        .offsets = static_cast<const int*>(a->offsets.data()),
        .status = a->status,
        .x_strides = rope_strides(*x.layout),
        .y_strides = rope_strides(*y.layout),
        .tokens = a.size("tokens"),
        .batch = a.has("offsets") ? a->offsets.size() - 1 : samples,
        .positions = table.rows,
        .heads = static_cast<int>(a.size("heads")),
        .head_groups = static_cast<int>(divide_up(a.size("heads"), rope_heads_per_thread))};

    const int pack_size = pack_size_for({x.dtype});
    const bool in_packs = has_heads_in_packs(x.data, params.x_strides, pack_size) &&
                          has_heads_in_packs(y.data, params.y_strides, pack_size);
    const Batch batch{params.tokens * params.head_groups,
                      in_packs ? alignment_of({&table, &a["sin"]}, pack_size) : Alignment::elements};
    call.launch(plan(a.problem, batch, call.gpu()), params);
  }
};

using RopeForward = Rope<Pass::forward, RopeArgs, &RopeArgs::x, &RopeArgs::y>;
using RopeBackward = Rope<Pass::backward, RopeBackwardArgs, &RopeBackwardArgs::dy, &RopeBackwardArgs::dx>;

}  // namespace

Operations rope_operations() {
  return operations_of<RopeForward, RopeBackward>();
}

void rope(Runtime& runtime, const RopeArgs& args, StreamRef stream) {
  run<RopeForward>(runtime, args, stream);
}

void rope_backward(Runtime& runtime, const RopeBackwardArgs& args, StreamRef stream) {
  run<RopeBackward>(runtime, args, stream);
}

}  // namespace kiln::ops
