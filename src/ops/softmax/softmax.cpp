#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include <kiln/ops/softmax.hpp>

#include "core/tensor.hpp"
#include "ops/common/dropout.hpp"
#include "ops/common/masks.hpp"
#include "ops/common/row_plan.hpp"
#include "ops/families.hpp"
#include "softmax/params.hpp"

namespace kiln::ops {
namespace {

constexpr KernelFile softmax_file = shipped_file("softmax/softmax.cu");

/// A larger scale would overflow the factors that it is split into.
constexpr Range softmax_scales{-1e38F, 1e38F, "at most 1e38 in magnitude"};

constexpr std::string_view common_softmax_problems = "dtype=bf16 causal=false,true max_cols=4096";

/// The length of a row changes from call to call, so a recording leaves `max_cols` out and warms every
/// length.
constexpr std::array softmax_fields = {
    dtype_field("dtype", {.of = "y", .meaning = "type of the tensors"}),
    flag_field("causal", {.fallback = "false", .meaning = "whether later keys are hidden"}),
    count_field("max_cols",
                {.fallback = "1048576", .meaning = "the longest row; the default covers every length"}),
    dropout_field,
};

bool has_dense_keys(const Layout& mask) {
  return size_from_end(mask, 0) == 1 || stride_from_end(mask, 0) == 1;
}

void check_causal_axes(const CheckedArguments& checked, bool is_causal, const Rows& input) {
  if (is_causal && input.layout->rank() < 2) {
    refuse(checked, "{} has the shape {}, but causal needs [..., queries, keys]", input.name,
           to_string(input.layout->shape()));
  }
}

/// Returns the parameters that both passes have, with the scale split into the factors that the kernels
/// apply.
SoftmaxParams softmax_params(const Rows& input, const Rows& output, float scale) {
  SoftmaxParams params{};
  params.input = input.data;
  params.output = output.as();
  params.rows = input.rows;
  params.cols = input.cols;
  params.input_stride = input.stride;
  params.output_stride = output.stride;
  params.queries = size_from_end(*input.layout, 1);
  params.heads = size_from_end(*input.layout, 2);

  params.rate = std::numbers::log2e_v<float>;
  if (scale != 0) {
    const float power = std::fabs(scale) >= 1 ? 1 : std::ldexp(1.0F, std::ilogb(scale));
    params.exact_scale = std::copysign(power, scale);
    params.rate = static_cast<float>(scale / params.exact_scale * std::numbers::log2e);
    params.twice_scale = 2 * scale;
  }
  return params;
}

/// Splits the scale anew for an additive mask, so that neither a product nor its sum with the mask overflows.
void scale_with_mask(SoftmaxParams& params, float scale) {
  const float power = std::ldexp(1.0F, std::ilogb(std::max(std::fabs(scale), 1.0F)) + 2);
  params.exact_scale = scale / power;
  params.mask_scale = 1 / power;
  params.rate = power * std::numbers::log2e_v<float>;
}

template <class Op>
std::vector<KernelName> softmax_kernels(const Problem<Op>& p, const Gpu& gpu) {
  std::vector widths = widths_up_to(p.count("max_cols"), pack_size_for({p.dtype("dtype")}));
  widths.push_back(1);  // It stands for the short odd rows that are staged.
  return planned_kernels(p, gpu, widths);
}

struct Softmax {
  using Args = SoftmaxArgs;
  static constexpr std::string_view name = "softmax";
  static constexpr std::string_view summary = "scaled softmax along the last axis";
  static constexpr std::string_view common_problems = common_softmax_problems;

  static constexpr auto arguments = concatenate(
      std::array{
          input<&Args::x>("x"),
          input<&Args::mask>("mask", {.shape = "mask_rows..., cols",
                                      .types = floats | DType::u8,
                                      .optional = true,
                                      .strides = Strides::any,
                                      .takes = has_dense_keys}),
          output<&Args::y>("y", {.type_of = "x", .may_be = "x"}),
          setting<&Args::scale>("scale", softmax_scales),
          setting<&Args::causal>("causal"),
          output<&Args::dropped>("dropped", {.type_of = "x", .optional = true}),
      },
      dropout_arguments<&Args::dropout>);
  static constexpr auto fields = concatenate(
      softmax_fields,
      std::array{flag_field("mask", {.fallback = "false"}),
                 flag_field("additive", {.fallback = "false", .meaning = "whether the mask is added"})});

  static void check(Checked<Softmax>& a) {
    check_causal_axes(a, a->causal, a["x"]);
    if (a->dropout.chance > 0) {
      a.require("dropped");
    }
    a.problem.set("dropout", a.has("dropped"));
    if (a.has("mask")) {
      check_mask(a);
    }
  }

  static void check_mask(Checked<Softmax>& a) {
    if (a->mask.dtype() != DType::u8) {
      if (a->mask.dtype() != a->x.dtype()) {
        refuse(a, "mask is {}, but must be u8 or {}, as x is", name_of(a->mask.dtype()),
               name_of(a->x.dtype()));
      }
      if (std::fabs(a->scale) > 1e18F) {
        refuse(a, "scale is {}, but must be at most 1e18 in magnitude with an additive mask", a->scale);
      }
      a.problem.set("additive", true);
    }

    constexpr int max_rank = 4;
    bool broadcasts = a->x.rank() <= max_rank && a->mask.rank() <= a->x.rank();
    for (int back = 1; broadcasts && back < a->mask.rank(); ++back) {
      const std::int64_t size = size_from_end(a->mask, back);
      broadcasts = size == 1 || size == size_from_end(a->x, back);
    }
    if (!broadcasts) {
      refuse(a, "mask has the shape {}, which must broadcast against x's {}, with at most {} axes",
             to_string(a->mask.shape()), to_string(a->x.shape()), max_rank);
    }
  }

  static Plan plan(const Problem<Softmax>& p, const Batch& batch, const Gpu& gpu) {
    const DType dtype = p.dtype("dtype");
    const MaskKind hiding = p.flag("mask") ? MaskKind::hiding : MaskKind::none;
    const MaskKind mask = p.flag("additive") ? MaskKind::additive : hiding;
    const std::size_t column_bytes =
        p.flag("additive") ? 2 * size_of(dtype) : size_of(dtype) + (p.flag("mask") ? 1 : 0);
    RowProblem problem(batch, batch.cols, pack_size_for({dtype}));
    problem.least_pack_size = mask == MaskKind::hiding ? 4 : 2;
    const bool can_stage =
        mask == MaskKind::none && !p.flag("dropout") && batch.cols % problem.pack_size != 0;
    const std::optional staged = can_stage ? plan_staged_rows(problem) : std::nullopt;
    const RowPlan rows = staged ? *staged : plan_any_width(problem, column_bytes, gpu);
    return {{softmax_file, "kiln::softmax_forward", dtype, mask, p.flag("causal"), p.flag("dropout"), rows},
            rows.launch_config(batch.rows, batch.cols, column_bytes)};
  }

  static std::vector<KernelName> kernels(const Problem<Softmax>& p, const Gpu& gpu) {
    return softmax_kernels(p, gpu);
  }

  static void run(const Call& call, const Checked<Softmax>& a) {
    if (a->x.size() == 0) {
      return;
    }

    SoftmaxParams params = softmax_params(a["x"], a["y"], a->scale);
    if (a.problem.flag("additive")) {
      scale_with_mask(params, a->scale);
    }
    params.dropped = a["dropped"].as();
    params.dropped_stride = a["dropped"].stride;
    params.dropout = dropout_params(a->dropout);
    params.mask = a["mask"].data;
    params.mask_query_stride = stride_from_end(a->mask, 1);
    params.mask_head_stride = stride_from_end(a->mask, 2);
    params.mask_batch_stride = stride_from_end(a->mask, 3);

    const int pack_size = pack_size_for({a->x.dtype()});
    Batch batch = batch_of({&a["x"], &a["y"], &a["dropped"]}, pack_size);
    const std::int64_t mask_steps =
        params.mask_query_stride | params.mask_head_stride | params.mask_batch_stride;
    if (!is_aligned(params.mask, pack_size * (a.has("mask") ? size_of(a->mask.dtype()) : 1)) ||
        (mask_steps & (pack_size - 1)) != 0) {
      batch.alignment = Alignment::elements;
    }
    call.launch(call.plan(a.problem, batch), params);
  }
};

struct SoftmaxBackward {
  using Args = SoftmaxBackwardArgs;
  static constexpr std::string_view name = "softmax_backward";
  static constexpr std::string_view summary = "the gradient of softmax";
  static constexpr std::string_view common_problems = common_softmax_problems;

  static constexpr auto arguments = concatenate(
      std::array{
          input<&Args::y>("y"),
          input<&Args::dy>("dy", {.type_of = "y"}),
          output<&Args::dx>("dx", {.type_of = "y", .may_be = "y dy"}),
          setting<&Args::scale>("scale", softmax_scales),
          setting<&Args::causal>("causal"),
      },
      dropout_arguments<&Args::dropout>);
  static constexpr auto fields = softmax_fields;

  static void check(const Checked<SoftmaxBackward>& a) { check_causal_axes(a, a->causal, a["y"]); }

  static Plan plan(const Problem<SoftmaxBackward>& p, const Batch& batch, const Gpu& gpu) {
    const DType dtype = p.dtype("dtype");
    const std::size_t column_bytes = 2 * size_of(dtype);
    const RowProblem problem(batch, batch.cols, pack_size_for({dtype}));
    const std::optional staged = p.flag("dropout") ? std::nullopt : plan_staged_odd_rows(problem);
    const bool is_staged =
        staged &&
        std::cmp_less_equal(staged->launch_config(batch.rows, batch.cols, column_bytes).shared_bytes,
                            shared_bytes_for(1, gpu));
    const RowPlan rows = is_staged ? *staged : plan_any_width(problem, column_bytes, gpu);
    return {{softmax_file, "kiln::softmax_backward", dtype, p.flag("causal"), p.flag("dropout"), rows},
            rows.launch_config(batch.rows, batch.cols, column_bytes)};
  }

  static std::vector<KernelName> kernels(const Problem<SoftmaxBackward>& p, const Gpu& gpu) {
    return softmax_kernels(p, gpu);
  }

  static void run(const Call& call, const Checked<SoftmaxBackward>& a) {
    if (a->y.size() == 0) {
      return;
    }

    SoftmaxParams params = softmax_params(a["y"], a["dx"], a->scale);
    params.dropout = dropout_params(a->dropout);
    params.dy = a["dy"].data;
    params.dy_stride = a["dy"].stride;
    const Batch batch = batch_of({&a["y"], &a["dy"], &a["dx"]}, pack_size_for({a->y.dtype()}));
    const Plan tiles = call.plan(a.problem, batch);

    // A block that has a multiprocessor to itself would leave the memory idle while it adds up.
    if (tiles.config.cluster.x > 1 &&
        std::cmp_greater(tiles.config.shared_bytes, shared_bytes_for(2, call.gpu(), Split::cluster))) {
      params.rows_ahead = call.resident_clusters<SoftmaxParams>(tiles);
    }
    call.launch(tiles, params);
  }
};

}  // namespace

Operations softmax_operations() {
  return operations_of<Softmax, SoftmaxBackward>();
}

void softmax(Runtime& runtime, const SoftmaxArgs& args, StreamRef stream) {
  run<Softmax>(runtime, args, stream);
}

void softmax_backward(Runtime& runtime, const SoftmaxBackwardArgs& args, StreamRef stream) {
  run<SoftmaxBackward>(runtime, args, stream);
}

}  // namespace kiln::ops
