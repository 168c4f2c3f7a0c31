/// @file
/// Scaled dot-product attention in f16 or bf16, for training and for decoding. No scores are stored.
///
/// q, k, v and their like are [batch, heads, length, head size], with any strides. In a packed batch they are
/// [tokens, heads, head size]. A head has at most 256 elements. k and v may have fewer heads than q, and then
/// each of theirs serves a group of neighbouring heads of q. A query that sees no key gets zeros.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include <kiln/export.hpp>
#include <kiln/ops/common.hpp>
#include <kiln/ops/dropout.hpp>
#include <kiln/runtime.hpp>
#include <kiln/stream.hpp>
#include <kiln/tensor.hpp>

namespace kiln::ops {

/// Says which keys a query sees, and how it weighs them. Both passes must get the same options.
///
/// The last query belongs to the last key, so query i has the position `i + keys - queries`.
struct AttentionOptions {
  std::optional<float> scale =
      {};               ///< multiplies the scores, and is above 0. The default is 1 / sqrt(head size)
  bool causal = false;  ///< hides the keys after a query's position
  std::optional<std::int32_t> window_left = {};   ///< hides the keys more than so far before that position
  std::optional<std::int32_t> window_right = {};  ///< hides the keys more than so far after it

  /// Optional, and broadcasts against [batch, heads, queries, keys]. In a u8 mask, any byte but zero hides
  /// its key. A mask of q's type is added to the scaled scores.
  ConstTensor mask = {};

  /// Optional: an i32 for each sample. The keys from there on are padding, which is hidden and not read.
  ConstTensor key_lengths = {};

  /// Makes the batch packed: an i32 for each sequence's first token, starting with 0, and then the end of the
  /// last. Rows after that get zeros. A packed batch has no mask and no key lengths.
  ConstTensor query_offsets = {};
  ConstTensor key_offsets = {};  ///< likewise for k and v. The default is `query_offsets`

  Dropout dropout = {};
  bool portable = false;  ///< makes a Hopper GPU use the kernels of all others, as for a comparison
};

/// The arguments of attention(). A sample with a bad length, and a whole packed batch with a bad offset, gets
/// NaN. With a `status` it gets zeros instead, and sets `status_bad_length` or `status_bad_offset`.
struct AttentionArgs {
  ConstTensor q = {};
  ConstTensor k = {};
  ConstTensor v = {};
  Tensor o = {};  ///< like q

  /// Optional, for the backward pass: like q, but with two f32 in place of each head. The first is 0, and the
  /// second the logarithm of the softmax's sum, unless a row's largest score is beyond 700 in magnitude.
  Tensor statistics = {};

  AttentionOptions options = {};
  std::int32_t* status = nullptr;
  Workspace workspace = {};
};

/// Computes `o = dropout(softmax(scale * q k^T + mask)) v` for each head.
KILN_API void attention(Runtime& runtime, const AttentionArgs& args, StreamRef stream = {});

/// The arguments of attention_backward(). Bad lengths and offsets have the same effect as in attention().
struct AttentionBackwardArgs {
  ConstTensor d_o = {};  ///< the gradient of o
  ConstTensor q = {};
  ConstTensor k = {};
  ConstTensor v = {};
  ConstTensor o = {};
  ConstTensor statistics = {};
  Tensor dq = {};
  Tensor dk = {};
  Tensor dv = {};
  AttentionOptions options = {};
  bool unordered =
      false;  ///< adds the terms of dq as they come, which is faster but does not repeat bit for bit
  std::int32_t* status = nullptr;
  Workspace workspace = {};
};

/// Computes the gradients of attention() for q, k and v.
KILN_API void attention_backward(Runtime& runtime, const AttentionBackwardArgs& args, StreamRef stream = {});

/// The arguments of attention_decode(). The queries are a sample's latest tokens, whose keys and values are
/// already in the cache. A sample with a bad length gets NaN, as do the queries that meet a bad page. With a
/// `status` they get zeros instead, and set `status_bad_length` or `status_bad_index`.
struct AttentionDecodeArgs {
  ConstTensor q = {};  ///< [batch, heads, queries, head size], with one query or a few

  /// [batch, heads, capacity, head size], or with a page table [pages, heads, page size, head size]. What
  /// lies past a sample's length is not read.
  ConstTensor k = {};
  ConstTensor v = {};
  ConstTensor lengths = {};     ///< an i32 for each sample: its tokens in the cache, the queries' included
  ConstTensor page_table = {};  ///< optional: i32 [batch, most pages], with each sample's pages in order
  Tensor o = {};                ///< like q
  std::optional<float> scale = {};               ///< as in `AttentionOptions`
  std::optional<std::int32_t> window_left = {};  ///< likewise
  std::int32_t* status = nullptr;
  Workspace workspace = {};
};

/// Computes causal attention against a cache. The lengths are read on the device, so one graph serves every
/// step.
KILN_API void attention_decode(Runtime& runtime, const AttentionDecodeArgs& args, StreamRef stream = {});

/// Returns the scratch memory that attention() needs on the GPU of `stream`.
KILN_API std::size_t workspace_bytes(Runtime& runtime, const AttentionArgs& args, StreamRef stream = {});

/// Returns the scratch memory that attention_backward() needs on the GPU of `stream`.
KILN_API std::size_t workspace_bytes(Runtime& runtime, const AttentionBackwardArgs& args,
                                     StreamRef stream = {});

/// Returns the scratch memory that attention_decode() needs on the GPU of `stream`.
KILN_API std::size_t workspace_bytes(Runtime& runtime, const AttentionDecodeArgs& args,
                                     StreamRef stream = {});

}  // namespace kiln::ops
