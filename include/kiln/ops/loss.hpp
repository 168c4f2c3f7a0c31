/// @file
/// Losses over logits [rows..., classes] of f32, f16 or bf16, with one i64 label per row.
///
/// A label that is out of range makes its row's loss and gradient NaN. With a `status`, the row gets no loss
/// and a zero gradient, and `status_bad_label` is set. A gradient has the logits' shape and type, and may
/// overwrite the logits.
#pragma once

#include <cstddef>
#include <cstdint>

#include <kiln/export.hpp>
#include <kiln/ops/common.hpp>
#include <kiln/runtime.hpp>
#include <kiln/stream.hpp>
#include <kiln/tensor.hpp>

namespace kiln::ops {

/// The arguments of cross_entropy().
struct CrossEntropyArgs {
  ConstTensor logits = {};
  ConstTensor labels = {};
  Tensor loss = {};        ///< receives one f32 per row
  Tensor logsumexp = {};   ///< optional; receives one f32 per row, for `cross_entropy_backward`
  Tensor dlogits = {};     ///< optional; receives the gradient, from the same read of the logits
  ConstTensor dloss = {};  ///< optional; one f32 per row or one for all, which multiplies the gradient
  float scale = 1;         ///< multiplies every gradient
  float smoothing = 0;
  std::int64_t ignore_label = -100;  ///< a row with this label has no loss and no gradient
  std::int32_t* status = nullptr;
  std::int64_t classes =
      0;  ///< the columns from here on are padding, whose gradient is 0; 0 means that none are

  /// Optional; receives one f32: the mean loss of the rows that are not ignored, or 0 if there are none. The
  /// gradient is then that of this mean.
  Tensor mean = {};

  Tensor count = {};  ///< optional with `mean`; receives one f32: how many such rows there are
};

/// Computes `loss = logsumexp(x) - (1 - smoothing) * x[label] - smoothing * mean(x)` for each row x of the
/// logits, and optionally its gradient.
KILN_API void cross_entropy(Runtime& runtime, const CrossEntropyArgs& args, StreamRef stream = {});

/// The arguments of cross_entropy_backward(). The fields mean what they do in CrossEntropyArgs.
struct CrossEntropyBackwardArgs {
  ConstTensor logits = {};
  ConstTensor labels = {};
  ConstTensor logsumexp = {};
  Tensor dlogits = {};
  ConstTensor dloss = {};
  float scale = 1;
  float smoothing = 0;
  std::int64_t ignore_label = -100;
  std::int32_t* status = nullptr;
  std::int64_t classes = 0;
  ConstTensor count = {};  ///< optional; divides the gradient, which makes it that of the mean. 0 counts as 1
};

/// Computes the gradient of cross_entropy() from the saved `logsumexp`.
KILN_API void cross_entropy_backward(Runtime& runtime, const CrossEntropyBackwardArgs& args,
                                     StreamRef stream = {});

/// The arguments of focal_loss(). Give `loss` for the forward pass, `dlogits` for the backward pass, or both
/// to read the logits only once.
struct FocalLossArgs {
  ConstTensor logits = {};
  ConstTensor labels = {};  ///< a class; -2 for a row to ignore; any other negative value for no class
  ConstTensor count = {};   ///< one f32, which the sum is divided by; 0 counts as 1
  Tensor loss = {};         ///< receives one f32
  Tensor dlogits = {};
  ConstTensor dloss = {};  ///< optional; one f32, by which the gradient is multiplied
  float scale = 1;         ///< multiplies the gradient too
  float alpha = 0.25F;
  float gamma = 2;
  float smoothing = 0;
  std::int64_t classes = 0;  ///< the columns from here on are padding; 0 means that none are
  std::int32_t* status = nullptr;
  Workspace workspace = {};
};

/// Computes the sigmoid focal loss, summed over all rows and classes in a fixed order, or its gradient.
KILN_API void focal_loss(Runtime& runtime, const FocalLossArgs& args, StreamRef stream = {});

/// Returns the scratch memory that focal_loss() needs on the GPU of `stream`.
KILN_API std::size_t workspace_bytes(Runtime& runtime, const FocalLossArgs& args, StreamRef stream = {});

}  // namespace kiln::ops
