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

/// Returns the shared memory in which a cluster should keep so many `parameters` of type `dtype` while it
/// takes several rows, or 0 if it should take only one.
std::int64_t kept_parameter_bytes(const RowProblem& problem, const RowPlan& rows, int parameters, DType dtype,
                                  const Gpu& gpu) {
  // Aligned parameters of up to this size come from the L2 cache in time.
  constexpr std::size_t small_column_bytes = 4;
  constexpr std::int64_t least_rows = 64;
  if (rows.split != Split::cluster || problem.rows < least_rows ||
      (problem.is_in_packs() && parameters * size_of(dtype) <= small_column_bytes)) {
    return 0;
  }
  const std::int64_t bytes = rows.queued_bytes(dtype) * rows.threads * parameters;
  return bytes <= shared_bytes_for(norm_resident_threads / rows.threads, gpu, rows.split) ? bytes : 0;
}

/// Returns how many clusters should loop over the rows, if so many are `resident`.
std::int64_t looping_teams(std::int64_t rows, std::int64_t resident, std::int64_t multiple) {
  // Many short loops even out the clusters' speeds. Few clusters cannot hide each other's starts.
  constexpr std::int64_t few_clusters = 16;
  constexpr std::int64_t waves_of_few = 4;
  const std::int64_t wanted =
      resident < few_clusters ? waves_of_few * resident : std::max(rows / 3, resident);
  return std::min(std::max(wanted / multiple, std::int64_t{1}) * multiple, rows);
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
    LaunchConfig config = rows.launch_config(batch.rows, cols, size_of(p.dtype("dtype")));
    const std::int64_t kept = kept_parameter_bytes(
        problem, rows, int{p.flag("weight")} + int{p.flag_if_declared("bias")}, p.dtype("weight_dtype"), gpu);
    config.shared_bytes += static_cast<std::size_t>(kept);
    return {
        {norm_forward_file, kept > 0 ? Literal("kiln::norm_forward_looping") : Literal("kiln::norm_forward"),
         Kind, p.dtype("dtype"), p.dtype("residual_dtype"), p.dtype("weight_dtype"), p.dtype("out_dtype"),
         p.flag("residual"), p.flag("weight"), p.flag_if_declared("bias"), cols, rows},
        config};
  }

  /// Returns how far ahead a cluster prefetches. If clusters loop, it cuts the grid down to that many.
  static std::int64_t stagger_clusters(const Call& call, const Checked<NormForward>& a, Plan& clusters) {
    const bool keeps_parameters = clusters.config.shared_bytes > 0;
    if (!keeps_parameters) {
      constexpr std::int64_t bytes_ahead = 4 << 20;
      const std::size_t column_bytes =
          size_of(a->x.dtype()) + (a.has("residual") ? size_of(a->residual.dtype()) : 0);
      return divide_up(bytes_ahead, a["x"].cols * static_cast<std::int64_t>(column_bytes));
    }
    const std::int64_t teams = looping_teams(a["x"].rows, call.resident_clusters<NormForwardParams>(clusters),
                                             widest_pack(a.problem));
    clusters.config.grid = teams * clusters.config.cluster.x;
    return teams;
  }

  static void run(const Call& call, const Checked<NormForward>& a) {
    if (a->x.size() == 0) {
      return;
    }

    const Rows& bias = a.if_declared("bias");
    const Batch batch = batch_of({&a["x"], &a["residual"], &a["weight"], &bias, &a["y"], &a["sum"]},
                                 pack_size_for_width(a["x"].cols, widest_pack(a.problem)));
    Plan chosen = call.plan(a.problem, batch);
    const std::int64_t rows_ahead = chosen.config.cluster.x > 1 ? stagger_clusters(call, a, chosen) : 0;
    call.launch(chosen, NormForwardParams{.x = a["x"].data,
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
                                          .rows_ahead = rows_ahead,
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
