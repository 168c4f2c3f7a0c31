/// @file
/// Choosing the next token on the device.
#pragma once

#include <cstdint>

#include <kiln/export.hpp>
#include <kiln/ops/common.hpp>
#include <kiln/runtime.hpp>
#include <kiln/stream.hpp>
#include <kiln/tensor.hpp>

namespace kiln::ops {

/// The arguments of sample(). A logit of minus infinity rules its token out. A row that has a NaN, or that
/// rules all tokens out, gets -1. With a `status` it gets 0 instead, and sets `status_bad_logits`.
struct SampleArgs {
  ConstTensor logits = {};  ///< [rows..., tokens], with at most 2^24 tokens
  Tensor tokens = {};       ///< i32 or i64: one for each row
  float temperature = 1;    ///< divides the logits. 0 chooses the first of the largest
  std::int64_t top_k =
      0;  ///< keeps only so many of the likeliest tokens, and those that tie with them. 0 keeps all

  /// Of the tokens that `top_k` has left, this keeps those for which all likelier ones together have less
  /// than this share of the probability.
  float top_p = 1;

  std::uint64_t seed = 0;
  std::uint64_t offset = 0;  ///< should differ for each token of a text

  /// Optional: two i64 in device memory, which are added to the seed and the offset. With these, each launch
  /// of a graph can draw anew.
  ConstTensor random_state = {};

  std::int32_t* status = nullptr;
};

/// Draws a token for each row from `softmax(logits / temperature)`, among those that `top_k` and `top_p`
/// keep.
KILN_API void sample(Runtime& runtime, const SampleArgs& args, StreamRef stream = {});

}  // namespace kiln::ops
