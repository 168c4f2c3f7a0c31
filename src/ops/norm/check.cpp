#include "ops/norm/check.hpp"

#include <algorithm>

namespace kiln::ops {
namespace {

/// `Args` is that of either norm. The bias and the mean are passed apart, since only one has them.
template <class Args>
CheckedNorm check_norm(Norm kind, const Args& args, const ConstTensor& bias_tensor,
                       const Tensor& mean_tensor) {
  const Check check(name_of(kind));
  const Argument model("x", args.x);
  const int axes = checked_axes(check, args.eps, args.axes, {args.weight.rank(), bias_tensor.rank()});

  const Rows x = check.rows(model, axes);
  const Rows weight = check.per_column({"weight", args.weight}, model, axes);
  const Rows bias = check.per_column({"bias", bias_tensor}, model, axes);
  const Rows y = check.output_rows({"y", args.y}, model, axes);
  const Rows mean = check.per_row({"mean", mean_tensor}, x);
  const Rows rstd = check.per_row({"rstd", args.rstd}, x);
  check.same_leading_axes({"mean", mean_tensor}, model, axes);
  check.same_leading_axes({"rstd", args.rstd}, model, axes);

  check.same_type({"weight", args.weight}, {"bias", bias_tensor});
  check.same_or_disjoint(y, x);
  check.disjoint(y, weight, bias, mean, rstd);
  check.disjoint(mean, x, weight, bias, rstd);
  check.disjoint(rstd, x, weight, bias);

  const ConstTensor& parameter = args.weight.has_value() ? args.weight : bias_tensor;
  CheckedNorm checked{
      .options = {.kind = kind,
                  .x = x.dtype,
                  .residual = args.residual.has_value() ? args.residual.dtype() : x.dtype,
                  .parameters = parameter.has_value() ? parameter.dtype() : x.dtype,
                  .y = y.dtype,
                  .has_residual = args.residual.has_value(),
                  .has_weight = args.weight.has_value(),
                  .has_bias = bias_tensor.has_value()},
      .cols = x.cols,
      .alignment = Alignment::packs,
      .params = {.x = x.data,
                 .residual = args.residual.data(),
                 .weight = weight.data,
                 .bias = bias.data,
                 .y = args.y.data(),
                 .sum = args.sum.data(),
                 .mean = static_cast<float*>(mean_tensor.data()),
                 .rstd = static_cast<float*>(args.rstd.data()),
                 .rows = x.rows,
                 .x_stride = x.stride,
                 .residual_stride = 0,
                 .y_stride = y.stride,
                 .sum_stride = 0,
                 .eps = args.eps},
  };

  if (args.residual.has_value() || args.sum.has_value()) {
    const Rows residual = check.rows_like({"residual", args.residual}, model, axes);
    const Rows sum = args.sum.has_value() ? check.output_rows({"sum", args.sum}, model, axes) : Rows();
    check.same_type({"residual", args.residual}, {"sum", args.sum});
    check.same_or_disjoint(y, residual);
    check.same_or_disjoint(sum, residual);
    check.same_or_disjoint(sum, x);
    check.disjoint(sum, y, weight, bias, mean, rstd);
    check.disjoint(residual, mean, rstd);

    checked.params.residual_stride = residual.stride;
    checked.params.sum_stride = sum.stride;
    checked.alignment = alignment_of({&residual, &sum}, checked.options.pack_size());
  }
  if (checked.alignment == Alignment::packs) {
    checked.alignment = alignment_of({&x, &weight, &bias, &y}, checked.options.pack_size());
  }
  return checked;
}

}  // namespace

int checked_axes(const Check& check, float eps, int axes, std::initializer_list<int> parameter_ranks) {
  check.finite_and_not_negative("eps", eps);
  check.at_least("axes", axes, 0);
  const int rank = std::max(parameter_ranks);
  return axes > 0 ? axes : std::max(rank, 1);
}

CheckedNorm check_layer_norm(const LayerNormArgs& args) {
  return check_norm(Norm::layer, args, args.bias, args.mean);
}

CheckedNorm check_rms_norm(const RmsNormArgs& args) {
  static constexpr ConstTensor no_bias;
  static constexpr Tensor no_mean;
  return check_norm(Norm::rms, args, no_bias, no_mean);
}

}  // namespace kiln::ops
