#include <kiln/ops/norm.hpp>

#include "ops/families.hpp"
#include "ops/norm/backward_plan.hpp"

namespace kiln::ops {
namespace {

/// Launches the kernel that finds dx row by row, and the parameters' gradients in a second row of blocks.
void launch_direct(const Call& call, const NormBackwardPlan& plan, NormBackwardParams params) {
  if (!plan.options.wants_sums()) {
    call.launch(plan, params);
    return;
  }

  params.depth = column_depth(params.rows, plan.rows.block_threads());
  const std::int64_t column_blocks = divide_up(params.cols, plan.rows.block_threads() / params.depth);
  LaunchConfig config = plan.config;
  if (params.rows > 0 && (params.dx == params.dy || params.dx == params.saved)) {
    // The sums have to read their inputs before dx overwrites one.
    NormBackwardParams sums_alone = params;
    sums_alone.dx = nullptr;
    call.launch(plan.kernel, {.grid = {column_blocks, 2}, .block = config.block}, sums_alone);
  } else {
    config.grid = {std::max(config.grid.x, column_blocks), 2};
  }
  call.launch(plan.kernel, config, params);
}

/// Launches the kernel whose resident teams keep sums of their own, and then the one that adds those up.
void launch_persistent(const Call& call, const NormBackwardPlan& plan, NormBackwardParams params,
                       std::int64_t teams, float* scratch) {
  params.teams = teams;
  params.partial_rows = teams / plan.rows.rows_per_block();
  params.whole_rounds = static_cast<unsigned>(params.rows / teams);
  params.rows_left_over = static_cast<unsigned>(params.rows % teams);
  params.inverse_teams = 1 / static_cast<float>(teams);
  params.partials = scratch;
  params.pace = params.whole_rounds > 1 && plan.is_paced()
                    ? reinterpret_cast<unsigned*>(scratch + plan.partial_count(teams))
                    : nullptr;
  params.depth = column_depth(params.partial_rows, norm_total_threads);

  LaunchConfig config = plan.rows.launch_config(teams, params.cols);
  config.shared_bytes = plan.config.shared_bytes;
  call.launch(plan.kernel, config, params);
  call.launch(
      norm_total_kernel(plan.options),
      {.grid = divide_up(params.cols, norm_total_threads / params.depth), .block = norm_total_threads},
      params);
}

template <Norm Kind, class A>
struct NormBackward {
  static constexpr bool is_layer = Kind == Norm::layer;

  using Args = A;
  static constexpr std::string_view name = is_layer ? "layer_norm_backward" : "rms_norm_backward";
  static constexpr std::string_view summary =
      is_layer ? "the gradients of layer_norm" : "the gradients of rms_norm";
  static constexpr std::string_view common_problems = "dtype=bf16 cols=768,1024,2048,4096,8192";

  static constexpr auto arguments = [] {
    constexpr std::array shared = {
        input<&A::dy>("dy", {.shape = norm_rows}),
        input<&A::x>("x", {.optional = true}),
        input<&A::y>("y", {.optional = true}),
        input<&A::weight>("weight", norm_parameter),
        input<&A::rstd>("rstd", {.shape = "rows...", .match = Match::count, .types = DType::f32}),
        input<&A::dsum>("dsum", {.optional = true}),
        output<&A::dx>("dx", {.type_of = "dsum", .may_be = "dy x y dsum"}),
        update<&A::dweight>("dweight", norm_parameter),
        setting<&A::eps>("eps", range::not_negative),
        setting<&A::axes>("axes", range::from_zero),
        setting<&A::accumulate>("accumulate"),
        workspace_argument<A>(),
    };
    if constexpr (is_layer) {
      return concatenate(
          shared,
          std::array{
              input<&A::bias>("bias", {.shape = "cols...", .type_of = "weight", .optional = true}),
              input<&A::mean>("mean", norm_statistic),
              update<&A::dbias>("dbias", {.shape = "cols...", .type_of = "dweight", .optional = true})});
    } else {
      return shared;
    }
  }();

  static constexpr auto fields = [] {
    constexpr std::array shared = {
        dtype_field("dtype", {.of = "dx"}),
        count_field("cols", {.meaning = "elements in the normalised axes"}),
        dtype_field("weight_dtype", {.of = is_layer ? "weight bias" : "weight", .fallback = "dtype"}),
        dtype_field("out_dtype", {.of = "dy", .fallback = "dtype"}),
        flag_field("weight", {.fallback = "true"}),
        flag_field("from_output", {.of = "y", .fallback = "false"}),
        dtype_field("x_dtype", {.of = "x", .fallback = "dtype"}),
        dtype_field("y_dtype", {.of = "y", .fallback = "out_dtype"}),
        flag_field("dsum", {.fallback = "false"}),
        flag_field("dweight", {.fallback = "weight"}),
        dtype_field("dweight_dtype",
                    {.of = is_layer ? "dweight dbias" : "dweight", .fallback = "weight_dtype"}),
    };
    if constexpr (is_layer) {
      return concatenate(shared, std::array{flag_field("bias", {.fallback = "weight"}),
                                            flag_field("dbias", {.fallback = "bias"})});
    } else {
      return shared;
    }
  }();

  static void find_sizes(Checked<NormBackward>& a) {
    if constexpr (is_layer) {
      set_normalised_axes(a, {a->weight.rank(), a->dweight.rank(), a->bias.rank(), a->dbias.rank()});
    } else {
      set_normalised_axes(a, {a->weight.rank(), a->dweight.rank()});
    }
  }

  static void check(const Checked<NormBackward>& a) {
    if (a.has("x") == a.has("y")) {
      refuse(a, "needs either x or y of the forward pass, but has {}", a.has("x") ? "both" : "neither");
    }
    if constexpr (is_layer) {
      if (a.has("x")) {
        a.require("mean");
      }
    }
  }

  /// A tensor that the kernel does not use has the type of dx, so that it makes no kernel of its own.
  static NormBackwardOptions options_of(const Problem<NormBackward>& p) {
    const bool from_output = p.flag("from_output");
    const bool undoes_bias = from_output && p.flag_if_declared("bias");
    const bool wants_dbias = p.flag_if_declared("dbias");

    const DType dx = p.dtype("dtype");
    return {.formula = {.kind = Kind,
                        .from = from_output ? Saved::output : Saved::input,
                        .saved = from_output ? p.dtype("y_dtype") : p.dtype("x_dtype"),
                        .parameters = p.flag("weight") || undoes_bias ? p.dtype("weight_dtype") : dx,
                        .dy = p.dtype("out_dtype"),
                        .dx = dx,
                        .has_weight = p.flag("weight"),
                        .has_bias = undoes_bias,
                        .has_dsum = p.flag("dsum")},
            .gradients = p.flag("dweight") || wants_dbias ? p.dtype("dweight_dtype") : dx,
            .wants_dweight = p.flag("dweight"),
            .wants_dbias = wants_dbias,
            .cols = p.count("cols")};
  }

  static NormBackwardPlan plan(const Problem<NormBackward>& p, const Batch& batch, const Gpu& gpu) {
    return plan_norm_backward(options_of(p), batch, gpu);
  }

  static std::vector<KernelName> kernels(const Problem<NormBackward>& p, const Gpu& gpu) {
    std::vector<KernelName> all = planned_kernels(p, gpu);
    if (options_of(p).wants_sums()) {
      all.push_back(norm_total_kernel(options_of(p)));
    }
    return all;
  }

  static std::size_t usual_scratch_bytes(const Problem<NormBackward>& p, const Gpu& gpu) {
    return most_scratch_bytes(options_of(p), Batch::many_rows, gpu);
  }

  static std::size_t workspace_bytes(const Call& call, const Checked<NormBackward>& a) {
    return most_scratch_bytes(options_of(a.problem), a["dy"].rows, call.gpu());
  }

  static void run(const Call& call, const Checked<NormBackward>& a) {
    // Over no rows, the sums are still to be made zero.
    const NormBackwardOptions options = options_of(a.problem);
    if (options.cols == 0 || (a["dy"].rows == 0 && !options.wants_sums())) {
      return;
    }

    const Rows& saved = a.has("x") ? a["x"] : a["y"];
    const Rows& bias = a.if_declared("bias");
    const NormBackwardParams params{.dy = a["dy"].data,
                                    .saved = saved.data,
                                    .weight = a["weight"].data,
                                    .bias = bias.data,
                                    .dsum = a["dsum"].data,
                                    .mean = static_cast<const float*>(a.if_declared("mean").data),
                                    .rstd = static_cast<const float*>(a["rstd"].data),
                                    .dx = a->dx.data(),
                                    .dweight = a->dweight.data(),
                                    .dbias = a.if_declared("dbias").as(),
                                    .rows = a["dy"].rows,
                                    .cols = options.cols,
                                    .dy_stride = a["dy"].stride,
                                    .saved_stride = saved.stride,
                                    .dsum_stride = a["dsum"].stride,
                                    .dx_stride = a["dx"].stride,
                                    .accumulates = a->accumulate};

    const Batch batch = batch_of({&a["dy"], &saved, &a["dsum"], &a["weight"], &bias, &a["dx"]},
                                 pack_size_for_width(options.cols, options.widest_pack()));
    const NormBackwardPlan plan = call.plan(a.problem, batch);
    if (plan.teams == 0) {
      launch_direct(call, plan, params);
      return;
    }

    // A context with smaller clusters gets no more teams than this plan has, so that one workspace serves
    // all.
    const NormBackwardPlan preferred =
        options.cols > most_block_columns ? plan_norm_backward(options, batch, call.gpu()) : plan;
    const Scratch scratch(call, a->workspace, preferred.scratch_bytes());
    const std::int64_t teams =
        plan.rows.cluster > 2
            ? plan.teams_in_waves(batch.rows, call.resident_clusters<NormBackwardParams>(plan))
            : preferred.teams;
    launch_persistent(call, plan, params, teams, scratch.as<float>());
  }
};

using LayerNormBackward = NormBackward<Norm::layer, LayerNormBackwardArgs>;
using RmsNormBackward = NormBackward<Norm::rms, RmsNormBackwardArgs>;

}  // namespace

Operations norm_backward_operations() {
  return operations_of<LayerNormBackward, RmsNormBackward>();
}

void layer_norm_backward(Runtime& runtime, const LayerNormBackwardArgs& args, StreamRef stream) {
  run<LayerNormBackward>(runtime, args, stream);
}

void rms_norm_backward(Runtime& runtime, const RmsNormBackwardArgs& args, StreamRef stream) {
  run<RmsNormBackward>(runtime, args, stream);
}

std::size_t workspace_bytes(Runtime& runtime, const LayerNormBackwardArgs& args, StreamRef stream) {
  return workspace_bytes_of<LayerNormBackward>(runtime, args, stream);
}

std::size_t workspace_bytes(Runtime& runtime, const RmsNormBackwardArgs& args, StreamRef stream) {
  return workspace_bytes_of<RmsNormBackward>(runtime, args, stream);
}

}  // namespace kiln::ops
