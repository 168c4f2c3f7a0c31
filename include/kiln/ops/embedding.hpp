/// @file
/// Looking up rows of a table, and the gradient of that.
#pragma once

#include <cstddef>
#include <cstdint>

#include <kiln/export.hpp>
#include <kiln/ops/common.hpp>
#include <kiln/runtime.hpp>
#include <kiln/stream.hpp>
#include <kiln/tensor.hpp>

namespace kiln::ops {

/// The arguments of embedding(). An id that is out of range gets a row of NaN. With a `status` it gets zeros
/// instead, and sets `status_bad_index`.
struct EmbeddingArgs {
  ConstTensor ids = {};    ///< i32 or i64, of any shape
  ConstTensor table = {};  ///< [entries, cols]
  Tensor y = {};           ///< [the shape of ids, cols], of the table's type
  /// Optional, and like y, which it may be. It is added to the rows, as a token's row is to its position's.
  ConstTensor residual = {};
  std::int32_t* status = nullptr;
};

/// Computes `y[i] = table[ids[i]] + residual[i]`.
KILN_API void embedding(Runtime& runtime, const EmbeddingArgs& args, StreamRef stream = {});

/// The arguments of embedding_backward(). An id that is out of range makes all of dtable NaN. With a `status`
/// it is skipped instead, and sets `status_bad_index`.
struct EmbeddingBackwardArgs {
  ConstTensor dy = {};
  ConstTensor ids = {};
  Tensor dtable = {};            ///< f32, f16 or bf16
  bool accumulate = false;       ///< adds to dtable, and leaves the rows that no id names untouched
  std::int64_t padding_id = -1;  ///< names an entry that gets no gradient
  std::int32_t* status = nullptr;
  Workspace workspace = {};
};

/// Sums the rows of dy that have each id, in f32 and in a fixed order, so that the result repeats bit for
/// bit.
KILN_API void embedding_backward(Runtime& runtime, const EmbeddingBackwardArgs& args, StreamRef stream = {});

/// Returns the scratch memory that embedding_backward() needs.
KILN_API std::size_t workspace_bytes(Runtime& runtime, const EmbeddingBackwardArgs& args,
                                     StreamRef stream = {});

}  // namespace kiln::ops
