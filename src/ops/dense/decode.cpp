#include <bit>

#include <kiln/ops/decode_linear.hpp>

#include "dense/params.hpp"
#include "ops/common/broadcast.hpp"
#include "ops/common/row_plan.hpp"
#include "ops/dense/arguments.hpp"
#include "ops/families.hpp"

namespace kiln::ops {
namespace {

constexpr KernelFile decode_linear_file = shipped_file("dense/decode.cu");

/// The template arguments of `DecodeLayer` in kernels_src/dense/decode.cu.
struct DecodeLayer {
  std::int32_t inputs;
  std::uint8_t warps;
  DType dtype;
  DType x;
  DecodeNorm norm;
  bool is_gated;
  std::uint8_t pack_size;
  std::uint8_t rows;
  std::uint8_t unroll;
};

std::string template_argument(const DecodeLayer& it) {
  constexpr std::array<std::string_view, 3> norms = {"none", "rms", "layer"};
  return formatted("kiln::DecodeLayer<{}, {}, kiln::DecodeNorm::{}, {}, {}, {}, {}, {}, {}>",
                   device_type(it.dtype), device_type(it.x), norms.at(static_cast<std::size_t>(it.norm)),
                   it.is_gated, it.inputs, it.pack_size, it.warps * warp_size, it.rows, it.unroll);
}

struct DecodeLinear {
  using Args = DecodeLinearArgs;
  static constexpr std::string_view name = "decode_linear";
  static constexpr std::string_view summary = "a dense layer for one token, with its norm, gate and residual";
  static constexpr std::string_view common_problems = "dtype=bf16 inputs=4096 norm=false,true";

  static constexpr TensorRules norm_parameter{.shape = "inputs", .type_of = "weight", .optional = true};
  static constexpr std::array arguments = {
      input<&Args::x>("x", {.shape = layer_inputs}),
      input<&Args::weight>("weight", {.shape = "outputs, inputs"}),
      input<&Args::bias>("bias", {.shape = "outputs", .type_of = "weight", .optional = true}),
      input<&Args::gate>("gate", {.shape = "outputs, inputs", .type_of = "weight", .optional = true}),
      input<&Args::residual>("residual", {.shape = layer_outputs, .optional = true}),
      input<&Args::norm_weight>("norm_weight", norm_parameter),
      input<&Args::norm_bias>("norm_bias", norm_parameter),
      output<&Args::y>("y", {.shape = layer_outputs, .type_of = "residual", .may_be = "residual"}),
      activation_argument<Args>(),
      choice<&Args::norm>("norm", "none rms layer"),
      setting<&Args::eps>("eps", range::not_negative),
      setting<&Args::constant_weights>("constant_weights"),
  };

  static constexpr std::array fields = {
      dtype_field("dtype", {.of = "weight"}),
      count_field("inputs"),
      dtype_field("in_dtype", {.of = "x", .fallback = "dtype"}),
      dtype_field("out_dtype", {.of = "y", .fallback = "dtype"}),
      flag_field("norm", {.fallback = "false", .meaning = "whether x goes through a norm"}),
      flag_field("layer_norm",
                 {.of = "norm_bias", .fallback = "false", .meaning = "whether that is a layer norm"}),
      flag_field("gate", {.fallback = "false"}),
      flag_field("constant_weights",
                 {.fallback = "false", .meaning = "whether the weights are loaded early"}),
  };

  static void check(const Checked<DecodeLinear>& a) {
    require_type_or_f32(a, a["x"], a["weight"]);
    require_type_or_f32(a, a["y"], a["weight"]);
    check_matmul_extents(a);
    if (a.has("norm_weight") != (a->norm != InputNorm::none) ||
        a.has("norm_bias") != (a->norm == InputNorm::layer)) {
      a.refuse(
          "an RMS norm needs norm_weight alone, and a layer norm needs norm_bias too. Without a norm, leave "
          "both out");
    }
    constexpr std::int64_t max_rows = 65535;
    if (a.size("rows") > max_rows || (a.size("inputs") == 0 && a->y.size() > 0)) {
      refuse(a, "x has the shape {}, but must have at most {} rows, and some inputs. linear takes any shape",
             to_string(a->x.shape()), max_rows);
    }
  }

  /// The batch has the layer's outputs as its columns.
  static Plan plan(const Problem<DecodeLinear>& p, const Batch& batch, const Gpu& /*gpu*/) {
    // A norm's parameters take registers for each pack of a round, so such a layer has more threads and fewer
    // packs.
    const std::int64_t max_threads = p.flag("norm") ? 512 : 256;
    constexpr std::uint64_t packs_in_flight = 8;  // They take half of a thread's registers.

    const std::int64_t inputs = p.count("inputs");
    const int widest = pack_size_for({p.dtype("dtype")});
    const int pack_size = batch.alignment == Alignment::packs && inputs % widest == 0 ? widest : 1;
    const std::int64_t threads = std::min(divide_up(inputs / pack_size, warp_size) * warp_size, max_threads);

    const std::int64_t unroll =
        std::min<std::int64_t>(divide_up(inputs / pack_size, threads), p.flag("norm") ? 2 : 4);
    const auto rows = static_cast<int>(std::bit_floor(packs_in_flight / unroll));
    const DecodeNorm norm = p.flag("layer_norm") ? DecodeNorm::layer : DecodeNorm::rms;
    const DecodeLayer layer{static_cast<std::int32_t>(inputs),
                            static_cast<std::uint8_t>(threads / warp_size),
                            p.dtype("dtype"),
                            p.dtype("in_dtype"),
                            p.flag("norm") ? norm : DecodeNorm::none,
                            p.flag("gate"),
                            static_cast<std::uint8_t>(pack_size),
                            static_cast<std::uint8_t>(rows),
                            static_cast<std::uint8_t>(unroll)};
    return {
        {decode_linear_file, "kiln::decode_linear", p.dtype("out_dtype"), p.flag("constant_weights"), layer},
        {.grid = {divide_up(batch.cols, layer.is_gated ? rows / 2 : rows), batch.rows}, .block = threads}};
  }

  /// A weight that reaches the kernel as a copy is written just before it, and so is not constant.
  static std::optional<Args> rearrange(const Args& args) {
    const auto is_copied = [](const ConstTensor& it) {
      return size_from_end(it, 0) > 1 && stride_from_end(it, 0) != 1;
    };
    if (!args.constant_weights || !(is_copied(args.weight) || is_copied(args.gate) ||
                                    is_copied(args.norm_weight) || is_copied(args.norm_bias))) {
      return std::nullopt;
    }
    Args changed = args;
    changed.constant_weights = false;
    return changed;
  }

  static void run(const Call& call, const Checked<DecodeLinear>& a) {
    if (a->y.size() == 0) {
      return;
    }

    const auto to_read = [](const Rows& it) { return Strided<const void>{it.data, it.stride, 0}; };
    const Rows& y = a["y"];
    const Alignment alignment =
        alignment_of({&a["x"], &a["weight"], &a["gate"], &a["norm_weight"], &a["norm_bias"]},
                     pack_size_for({a->weight.dtype()}));
    call.launch(plan(a.problem, {y.rows, alignment, y.cols}, call.gpu()),
                DecodeLinearParams{.x = to_read(a["x"]),
                                   .weight = to_read(a["weight"]),
                                   .gate = to_read(a["gate"]),
                                   .residual = to_read(a["residual"]),
                                   .y = {y.as(), y.stride, 0},
                                   .bias = a["bias"].data,
                                   .norm_weight = a["norm_weight"].data,
                                   .norm_bias = a["norm_bias"].data,
                                   .outputs = y.cols,
                                   .eps = a->eps,
                                   .activation = static_cast<ActivationKind>(a->activation)});
  }
};

}  // namespace

Operations decode_linear_operations() {
  return operations_of<DecodeLinear>();
}

void decode_linear(Runtime& runtime, const DecodeLinearArgs& args, StreamRef stream) {
  run<DecodeLinear>(runtime, args, stream);
}

}  // namespace kiln::ops
