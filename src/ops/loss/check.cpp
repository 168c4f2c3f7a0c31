#include "ops/loss/check.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace kiln::ops {
namespace {

/// The arguments that every loss has.
struct LossRows {
  Rows logits;
  Rows labels;
  Rows dlogits;
  Rows status;
};

template <class Args>
LossRows check_loss(const Check& check, const Args& args) {
  const Argument model("logits", args.logits);
  check.fraction("smoothing", args.smoothing);
  check.required({"labels", args.labels});

  LossRows rows;
  rows.logits = check.rows(model, 1);
  rows.labels = check.per_row({"labels", args.labels}, rows.logits, DType::i64);
  check.same_leading_axes({"labels", args.labels}, model);
  rows.status = check.status_word(args.status);
  if (rows.logits.rows > 0 && rows.logits.cols == 0) {
    check.refuse("logits has {} rows, but no classes", rows.logits.rows);
  }
  if (args.dlogits.has_value()) {
    rows.dlogits = check.output_rows({"dlogits", args.dlogits}, model, 1);
    check.same_type(model, {"dlogits", args.dlogits});
    check.same_or_disjoint(rows.dlogits, rows.logits);
  }
  check.disjoint(rows.labels, rows.dlogits);
  check.disjoint(rows.status, rows.logits, rows.labels, rows.dlogits);
  return rows;
}

/// `Args` is that of either pass, and only the forward one has a `loss`.
template <class Args>
CheckedCrossEntropy check_either_pass(const Check& check, LossOutputs outputs, const Args& args,
                                      const Tensor& loss_tensor) {
  const auto [logits, labels, dlogits, status] = check_loss(check, args);
  const Rows loss = check.per_row({"loss", loss_tensor}, logits);
  const Rows logsumexp = check.per_row({"logsumexp", args.logsumexp}, logits);
  const bool shares_dloss = args.dloss.size() == 1;
  const Rows dloss =
      shares_dloss ? check.scalar({"dloss", args.dloss}) : check.per_row({"dloss", args.dloss}, logits);
  for (const Argument& tensor : {Argument("loss", loss_tensor), Argument("logsumexp", args.logsumexp),
                                 Argument("dloss", args.dloss)}) {
    check.same_leading_axes(tensor, {"logits", args.logits});
  }
  check.gradient_factors(args.dloss, args.scale, args.dlogits);
  check.disjoint(loss, logits, labels, dlogits, status, logsumexp, dloss);
  check.disjoint(logsumexp, logits, labels, dlogits, status, dloss);
  check.disjoint(dloss, dlogits, status);

  const CrossEntropyParams params{
      .logits = logits.data,
      .labels = static_cast<const long long*>(labels.data),
      .dloss = static_cast<const float*>(dloss.data),
      .loss = static_cast<float*>(loss_tensor.data()),
      .logsumexp =
          static_cast<float*>(const_cast<void*>(logsumexp.data)),  // written only where it came as a Tensor
      .dlogits = args.dlogits.data(),
      .status = args.status,
      .rows = logits.rows,
      .cols = logits.cols,
      .logits_stride = logits.stride,
      .dlogits_stride = dlogits.stride,
      .ignore_label = args.ignore_label,
      .inverse_cols = 1 / static_cast<float>(std::max<std::int64_t>(logits.cols, 1)),
      .smoothing = args.smoothing,
      .scale = args.scale,
      .shares_dloss = shares_dloss,
  };
  const int pack_size = pack_size_for({logits.dtype});
  return {{outputs, logits.dtype},
          {logits.rows, logits.cols, pack_size, alignment_of({&logits, &dlogits}, pack_size)},
          params};
}

bool is_flat(const Rows& rows) {
  return (rows.rows <= 1 || rows.stride == rows.cols) && is_aligned(rows.data, access_bytes);
}

}  // namespace

CheckedCrossEntropy check_cross_entropy(const CrossEntropyArgs& args) {
  const Check check("cross_entropy");
  check.required({"loss", args.loss});
  return check_either_pass(check, loss_outputs(true, args.dlogits.has_value()), args, args.loss);
}

CheckedCrossEntropy check_cross_entropy_backward(const CrossEntropyBackwardArgs& args) {
  const Check check("cross_entropy_backward");
  check.required({"logsumexp", args.logsumexp});
  check.required({"dlogits", args.dlogits});
  return check_either_pass(check, LossOutputs::gradient, args, {});
}

CheckedFocal check_focal(const FocalLossArgs& args) {
  const Check check("focal_loss");
  const auto [logits, labels, dlogits, status] = check_loss(check, args);
  check.required({"count", args.count});
  const Rows count = check.scalar({"count", args.count});
  const Rows loss = check.scalar({"loss", args.loss});
  const Rows dloss = check.scalar({"dloss", args.dloss});
  check.disjoint(loss, logits, labels, dlogits, status, count, dloss);
  check.disjoint(dlogits, count, dloss);
  check.disjoint(status, count, dloss);
  check.disjoint(check.workspace(args.workspace), logits, labels, dlogits, status, count, loss, dloss);

  check.one_or_both({"loss", args.loss}, {"dlogits", args.dlogits});
  check.gradient_factors(args.dloss, args.scale, args.dlogits);
  check.fraction("alpha", args.alpha);
  check.finite_and_not_negative("gamma", args.gamma);
  if (args.classes < 0 || args.classes > logits.cols) {
    check.refuse("classes is {}, but logits has {} columns", args.classes, logits.cols);
  }
  if (logits.cols > std::numeric_limits<std::int32_t>::max()) {
    check.refuse("logits has {} columns, but can have at most 2^31 - 1", logits.cols);
  }

  const FocalParams params{
      .logits = logits.data,
      .labels = static_cast<const long long*>(labels.data),
      .count = static_cast<const float*>(count.data),
      .dloss = static_cast<const float*>(dloss.data),
      .loss = static_cast<float*>(args.loss.data()),
      .partials = nullptr,
      .dlogits = args.dlogits.data(),
      .status = args.status,
      .rows = logits.rows,
      .cols = logits.cols,
      .classes = args.classes > 0 ? args.classes : logits.cols,
      .blocks = 0,
      .logits_stride = logits.stride,
      .dlogits_stride = dlogits.stride,
      .scale = args.scale,
      .alpha = args.alpha,
      .gamma = args.gamma,
      .half_smoothing = args.smoothing / 2,
  };
  return {{loss_outputs(args.loss.has_value(), args.dlogits.has_value()), logits.dtype, args.gamma == 2},
          {logits.rows, logits.cols, pack_size_for({logits.dtype}),
           is_flat(logits) && is_flat(dlogits) ? Alignment::packs : Alignment::elements},
          params};
}

}  // namespace kiln::ops
