/// @file
/// Rotary position embedding.
#pragma once

#include <cstdint>

#include <kiln/export.hpp>
#include <kiln/ops/common.hpp>
#include <kiln/runtime.hpp>
#include <kiln/stream.hpp>
#include <kiln/tensor.hpp>

namespace kiln::ops {

/// Which two of the R rotated features are turned together.
enum class Pairing : std::uint8_t {
  halves,       ///< i and i + R / 2
  interleaved,  ///< 2i and 2i + 1
};

/// The arguments of rope(). Give either `angles`, or `cos` and `sin`. Each of these tables is [positions, R],
/// with an entry for each of the first R features. R is even, and the other features are copied.
struct RopeArgs {
  /// The input: [positions, batch, heads, features], or [tokens, heads, features] with `offsets`. It may have
  /// any strides, so batch-first memory needs only the matching strides.
  ConstTensor x = {};

  Tensor y = {};            ///< of x's shape and type, with strides of its own; may be x itself
  ConstTensor angles = {};  ///< f32, in radians
  ConstTensor cos = {};     ///< f32, or x's type
  ConstTensor sin = {};

  /// Optional i32 [sequences + 1] that say where each packed sequence starts, and where the last one ends. A
  /// token that is in no sequence, or beyond the tables, gets NaN. With a `status`, such a token is copied
  /// unrotated and sets `status_bad_offset`.
  ConstTensor offsets = {};

  Pairing pairing = Pairing::halves;
  std::int32_t* status = nullptr;

  /// Optional i32 or i64 in place of `offsets`: each token's position. They are shaped like the axes of x
  /// before the heads, which may be one or two. A bad one is treated like a bad offset, and sets
  /// `status_bad_index`.
  ConstTensor position_ids = {};
};

/// Rotates pairs of features of each head by the angles of the token's position.
KILN_API void rope(Runtime& runtime, const RopeArgs& args, StreamRef stream = {});

/// The arguments of rope_backward(). They are those of RopeArgs, with dy in place of x and dx in place of y.
struct RopeBackwardArgs {
  ConstTensor dy = {};
  Tensor dx = {};
  ConstTensor angles = {};
  ConstTensor cos = {};
  ConstTensor sin = {};
  ConstTensor offsets = {};
  Pairing pairing = Pairing::halves;
  std::int32_t* status = nullptr;
  ConstTensor position_ids = {};
};

/// Computes the gradient of rope() with respect to x. The tables get no gradient.
KILN_API void rope_backward(Runtime& runtime, const RopeBackwardArgs& args, StreamRef stream = {});

/// The arguments of rope_and_cache(). The heads and the caches are as attention_decode() takes them, with any
/// strides. A token whose position is beyond the tables or the cache, or whose page is bad, is not cached,
/// and its queries get NaN. With a `status` they are copied unrotated, and `status_bad_index` is set.
struct RopeAndCacheArgs {
  ConstTensor k = {};  ///< [batch, key heads, tokens, features]
  ConstTensor v = {};  ///< like k
  ConstTensor position_ids =
      {};                 ///< i32 or i64 [batch, tokens]: each token's row of the tables and the cache
  Tensor k_cache = {};    ///< [batch, key heads, capacity, features], or pages in place of the batch
  Tensor v_cache = {};    ///< like k_cache
  ConstTensor q = {};     ///< optional: [batch, heads, tokens, features]
  Tensor rotated_q = {};  ///< receives q after the rotation, and may be q itself
  ConstTensor cos = {};   ///< as in RopeArgs. Without tables, the keys are cached as they are
  ConstTensor sin = {};
  ConstTensor page_table = {};  ///< optional: i32 [batch, most pages], with each sample's pages in order
  Pairing pairing = Pairing::halves;
  std::int32_t* status = nullptr;
};

/// Rotates the queries and keys of new tokens, and writes their keys and values into a cache, in one kernel.
/// The positions are read on the device, so one graph serves every step.
KILN_API void rope_and_cache(Runtime& runtime, const RopeAndCacheArgs& args, StreamRef stream = {});

}  // namespace kiln::ops
