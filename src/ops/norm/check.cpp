#include "ops/norm/check.hpp"

#include <algorithm>
#include <cmath>

#include "ops/common/check.hpp"

namespace kiln::ops {
namespace {

/// The tensors of either norm. RMS norm leaves out the bias and the mean.
struct NormArguments {
  Argument x;
  Argument weight;
  Argument bias;
  Argument y;
  Argument mean;
  Argument rstd;
  float eps;
  int axes;
};

int normalised_axes(const Check& check, const NormArguments& args) {
  if (args.axes < 0) {
    check.refuse("axes is {}, but counts trailing axes and so cannot be negative", args.axes);
  }
  if (args.axes > 0) {
    return args.axes;
  }
  return std::max({1, args.weight.layout.rank(), args.bias.layout.rank()});
}

Alignment alignment_of(std::initializer_list<const Rows*> tensors, int pack_size) {
  const bool aligned = std::ranges::all_of(tensors, [&](const Rows* rows) {
    return rows->aligned_to(
        std::min<std::size_t>(size_of(rows->dtype) * static_cast<std::size_t>(pack_size), max_access_bytes));
  });
  return aligned ? Alignment::packs : Alignment::elements;
}

CheckedNorm check_norm(Norm kind, const NormArguments& args) {
  const Check check(name_of(kind));
  if (!std::isfinite(args.eps) || args.eps < 0) {
    check.refuse("eps is {}, but must be finite and not negative", args.eps);
  }

  const int axes = normalised_axes(check, args);
  const Rows x = check.rows(args.x, axes);
  const Rows weight = check.per_column(args.weight, args.x, axes);
  const Rows bias = check.per_column(args.bias, args.x, axes);
  const Rows y = check.output_rows(args.y, args.x, axes);
  const Rows mean = check.per_row(args.mean, x);
  const Rows rstd = check.per_row(args.rstd, x);

  check.same_type(args.weight, args.bias);
  check.same_or_disjoint(y, x);
  check.disjoint(y, weight, bias, mean, rstd);
  check.disjoint(mean, x, weight, bias, rstd);
  check.disjoint(rstd, x, weight, bias);

  const Argument& parameter = args.weight.given ? args.weight : args.bias;
  const NormOptions options{
      .kind = kind,
      .x = x.dtype,
      .parameters = parameter.given ? parameter.dtype : x.dtype,
      .y = y.dtype,
      .has_weight = args.weight.given,
      .has_bias = args.bias.given,
  };
  // The outputs came in as pointers to non-const.
  const NormForwardParams params{
      .x = x.data,
      .weight = weight.data,
      .bias = bias.data,
      .y = const_cast<void*>(y.data),
      .mean = static_cast<float*>(const_cast<void*>(mean.data)),
      .rstd = static_cast<float*>(const_cast<void*>(rstd.data)),
      .rows = x.rows,
      .x_stride = x.stride,
      .y_stride = y.stride,
      .eps = args.eps,
  };
  return {options, x.cols, alignment_of({&x, &weight, &bias, &y}, options.pack_size()), params};
}

}  // namespace

std::string_view name_of(Norm kind) {
  return kind == Norm::layer ? "layer_norm" : "rms_norm";
}

CheckedNorm check_layer_norm(const LayerNormArgs& args) {
  return check_norm(Norm::layer, {.x = {"x", args.x},
                                  .weight = {"weight", args.weight},
                                  .bias = {"bias", args.bias},
                                  .y = {"y", args.y},
                                  .mean = {"mean", args.mean},
                                  .rstd = {"rstd", args.rstd},
                                  .eps = args.eps,
                                  .axes = args.axes});
}

CheckedNorm check_rms_norm(const RmsNormArgs& args) {
  static constexpr Tensor none;
  return check_norm(Norm::rms, {.x = {"x", args.x},
                                .weight = {"weight", args.weight},
                                .bias = {"bias", none},
                                .y = {"y", args.y},
                                .mean = {"mean", none},
                                .rstd = {"rstd", args.rstd},
                                .eps = args.eps,
                                .axes = args.axes});
}

}  // namespace kiln::ops
