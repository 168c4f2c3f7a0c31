#include <kiln/ops/norm.hpp>

#include "ops/common/row_plan.hpp"
#include "ops/families.hpp"
#include "ops/norm/norms.hpp"

namespace kiln::ops {
namespace {

constexpr KernelFile norm_forward_file = shipped_file("norm/forward.cu");

/// An unaligned 16-bit row is long on arithmetic. On an H100 it reaches 96% of the floor rate with a small
/// team, where the usual one has 85%. With a large team it reaches 91% against 84%, once the usual one runs
/// short of registers.
RowPlan plan_norm_rows(const RowProblem& rows, bool has_residual, const Gpu& gpu) {
  constexpr std::int64_t small_team = 128;
  constexpr std::int64_t large_team = 512;

  const RowPlan usual = plan_fixed_width(rows, has_residual ? 2 : 1, gpu);
  std::int64_t threads = usual.threads;
  if (usual.alignment == Alignment::elements && usual.pack_size == 8 && usual.cluster == 1 && !has_residual) {
    if (rows.packs() <= 8 * small_team) {
      threads = std::min(threads, small_team);
    } else if (usual.slots >= 12) {
      threads = large_team;
    }
  }
  return threads == usual.threads ? usual : rows.plan(threads, divide_up(rows.packs(), threads));
}

/// RMS norm is a layer norm without the bias and the mean.
template <Norm Kind, class A>
struct NormForward {
  static constexpr bool is_layer = Kind == Norm::layer;

  using Args = A;
  static constexpr std::string_view name = is_layer ? "layer_norm" : "rms_norm";
  static constexpr std::string_view summary =
      is_layer ? "layer norm over trailing axes" : "RMS norm over trailing axes";
  static constexpr std::string_view common_problems = "dtype=f32,f16,bf16 cols=768,1024,2048,4096,8192";

  static constexpr auto arguments = [] {
    constexpr std::array shared = {
        input<&A::x>("x", {.shape = norm_rows}),
        input<&A::weight>("weight", norm_parameter),
        input<&A::residual>("residual", {.optional = true}),
        output<&A::y>("y", {.may_be = "x residual"}),
        output<&A::sum>("sum", {.type_of = "residual", .optional = true, .may_be = "x residual"}),
        output<&A::rstd>("rstd", norm_statistic),
        setting<&A::eps>("eps", range::not_negative),
        setting<&A::axes>("axes", range::from_zero),
    };
    if constexpr (is_layer) {
      return concatenate(
          shared,
          std::array{input<&A::bias>("bias", {.shape = "cols...", .type_of = "weight", .optional = true}),
                     output<&A::mean>("mean", norm_statistic)});
    } else {
      return shared;
    }
  }();

  static constexpr auto fields = [] {
    constexpr std::array shared = {
        dtype_field("dtype", {.of = "x"}),
        count_field("cols", {.meaning = "elements in the normalised axes"}),
        dtype_field("weight_dtype", {.of = is_layer ? "weight bias" : "weight", .fallback = "dtype"}),
        dtype_field("out_dtype", {.of = "y", .fallback = "dtype"}),
        flag_field("weight", {.fallback = "true"}),
        flag_field("residual", {.fallback = "false"}),
        dtype_field("residual_dtype", {.of = "residual", .fallback = "dtype"}),
    };
    if constexpr (is_layer) {
      return concatenate(shared, std::array{flag_field("bias", {.fallback = "weight"})});
    } else {
      return shared;
    }
  }();

  static void find_sizes(Checked<NormForward>& a) {
    if constexpr (is_layer) {
      set_normalised_axes(a, {a->weight.rank(), a->bias.rank()});
    } else {
      set_normalised_axes(a, {a->weight.rank()});
    }
  }

  static void check(const Checked<NormForward>& a) {
    if (a.has("sum")) {
      a.require("residual");
    }
  }

  static int widest_pack(const Problem<NormForward>& p) {
    return pack_size_for({p.dtype("dtype"), p.dtype("residual_dtype"), p.dtype("out_dtype")});
  }

  static Plan plan(const Problem<NormForward>& p, const Batch& batch, const Gpu& gpu) {
    const std::int64_t cols = p.count("cols");
    const auto problem = RowProblem::of_width(batch, cols, widest_pack(p));
    const bool can_stage = !p.flag("residual") && p.dtype("dtype") == p.dtype("out_dtype");
    const std::optional staged = can_stage ? plan_staged_rows(problem) : std::nullopt;
    const RowPlan rows = staged ? *staged : plan_norm_rows(problem, p.flag("residual"), gpu);
    return {{norm_forward_file, "kiln::norm_forward", Kind, p.dtype("dtype"), p.dtype("residual_dtype"),
             p.dtype("weight_dtype"), p.dtype("out_dtype"), p.flag("residual"), p.flag("weight"),
             p.flag_if_declared("bias"), cols, rows},
            rows.launch_config(batch.rows, cols, size_of(p.dtype("dtype")))};
  }

  static void run(const Call& call, const Checked<NormForward>& a) {
    if (a->x.size() == 0) {
      return;
    }

    const Rows& bias = a.if_declared("bias");
    const Batch batch = batch_of({&a["x"], &a["residual"], &a["weight"], &bias, &a["y"], &a["sum"]},
                                 pack_size_for_width(a["x"].cols, widest_pack(a.problem)));
    call.launch(call.plan(a.problem, batch),
                NormForwardParams{.x = a["x"].data,
                                  .residual = a["residual"].data,
                                  .weight = a["weight"].data,
                                  .bias = bias.data,
                                  .y = a->y.data(),
                                  .sum = a->sum.data(),
                                  .mean = a.if_declared("mean").template as<float>(),
                                  .rstd = static_cast<float*>(a->rstd.data()),
                                  .rows = batch.rows,
                                  .x_stride = a["x"].stride,
                                  .residual_stride = a["residual"].stride,
                                  .y_stride = a["y"].stride,
                                  .sum_stride = a["sum"].stride,
                                  .eps = a->eps});
  }
};

using LayerNorm = NormForward<Norm::layer, LayerNormArgs>;
using RmsNorm = NormForward<Norm::rms, RmsNormArgs>;

}  // namespace

Operations norm_operations() {
  return operations_of<LayerNorm, RmsNorm>();
}

void layer_norm(Runtime& runtime, const LayerNormArgs& args, StreamRef stream) {
  run<LayerNorm>(runtime, args, stream);
}

void rms_norm(Runtime& runtime, const RmsNormArgs& args, StreamRef stream) {
  run<RmsNorm>(runtime, args, stream);
}

}  // namespace kiln::ops
