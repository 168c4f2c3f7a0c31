#include "ops/attention/arguments.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/fail.hpp"
#include "core/tensor.hpp"
#include "ops/common/masks.hpp"
#include "ops/common/row_plan.hpp"

namespace kiln::ops {
namespace {

/// Returns how far a window reaches. No sequence is longer than the result for an unlimited one.
int reach_of(std::optional<std::int32_t> window) {
  return std::clamp<int>(window.value_or(longest_sequence), -longest_sequence, longest_sequence);
}

int right_reach_of(const AttentionOptions& options) {
  return std::min(reach_of(options.window_right), options.causal ? 0 : int{longest_sequence});
}

void check_mask(const CheckedArguments& checked, const ConstTensor& mask, DType dtype,
                const AttentionSizes& sizes) {
  if (mask.dtype() != DType::u8 && mask.dtype() != dtype) {
    refuse(checked, "mask is {}, but must be u8 or {}, as q is", name_of(mask.dtype()), name_of(dtype));
  }

  const Dims scores(sizes.samples, sizes.heads, sizes.queries, sizes.keys);
  bool broadcasts = mask.rank() <= scores.rank();
  for (int back = 0; broadcasts && back < mask.rank(); ++back) {
    const std::int64_t size = size_from_end(mask, back);
    broadcasts = size == scores[scores.rank() - 1 - back] || (size == 1 && back > 0);
  }
  if (!broadcasts) {
    refuse(checked, "mask has the shape {}, but must have each key, and broadcast against the scores' {}",
           to_string(mask.shape()), to_string(scores));
  }
}

void check_packing(const CheckedArguments& checked, const AttentionOptions& options) {
  if (options.key_offsets.has_value() && !options.query_offsets.has_value()) {
    checked.refuse("key_offsets is given, so query_offsets must be too");
  }
  if (options.query_offsets.has_value() && (options.mask.has_value() || options.key_lengths.has_value())) {
    checked.refuse("query_offsets makes the batch packed, so it can have neither mask nor key_lengths");
  }
  if (options.query_offsets.has_value() && options.query_offsets.size() == 0) {
    checked.refuse("query_offsets is empty, but must have one more element than there are sequences");
  }
}

}  // namespace

bool has_dense_heads(const Layout& layout) {
  const int last = layout.rank() - 1;
  return (last < 0 || layout.shape()[last] == 1 || layout.strides()[last] == 1) &&
         std::ranges::all_of(layout.strides(), [](std::int64_t stride) { return stride >= 0; });
}

AttentionSizes::AttentionSizes(const Layout& q, const Layout& k, const ConstTensor& query_offsets)
    : samples(query_offsets.has_value() ? 1 : q.shape()[0]),
      heads(q.shape()[1]),
      key_heads(k.shape()[1]),
      queries(q.shape()[query_offsets.has_value() ? 0 : 2]),
      keys(k.shape()[query_offsets.has_value() ? 0 : 2]),
      head_size(q.shape()[q.rank() - 1]),
      sequences(query_offsets.has_value() ? query_offsets.size() - 1 : samples),
      is_packed(query_offsets.has_value()) {}

void check_head_size(std::string_view operation, std::int64_t head_size) {
  if (head_size < 1 || head_size > largest_head_size) {
    fail(ErrorCode::invalid_argument, "{}: a head has {} elements, but must have 1 to {}", operation,
         head_size, largest_head_size);
  }
}

void check_heads(const CheckedArguments& checked, const Layout& q, const Layout& k, bool is_packed) {
  for (const auto& [name, layout] : {std::pair("q", &q), std::pair("k", &k)}) {
    if (layout->rank() != (is_packed ? 3 : 4)) {
      refuse(checked, "{} has the shape {}, but must be {}", name, to_string(layout->shape()),
             is_packed ? "[tokens, heads, head size], since there are offsets"
                       : "[batch, heads, length, head size]");
    }
    if (const std::int64_t length = layout->shape()[is_packed ? 0 : 2]; length > longest_sequence) {
      refuse(checked, "{} has a length of {}, but may have at most 2^29", name, length);
    }
  }

  check_head_size(checked.caller(), q.shape()[q.rank() - 1]);
  if (const std::int64_t heads = q.shape()[1], key_heads = k.shape()[1];
      heads != key_heads && (key_heads == 0 || heads == 0 || heads % key_heads != 0)) {
    refuse(checked, "q has {} heads, which must be a multiple of the {} of k", heads, key_heads);
  }
}

void check_attention(const CheckedArguments& checked, const ConstTensor& q, const ConstTensor& k,
                     const AttentionOptions& options) {
  check_packing(checked, options);
  check_heads(checked, q, k, options.query_offsets.has_value());
  const AttentionSizes sizes(q, k, options.query_offsets);
  if (!sizes.is_packed && k.shape()[0] != sizes.samples) {
    refuse(checked, "k has a batch of {}, but q has one of {}", k.shape()[0], sizes.samples);
  }
  if (options.key_lengths.has_value() && options.key_lengths.size() != sizes.samples) {
    refuse(checked, "key_lengths has {} elements, but q has a batch of {}", options.key_lengths.size(),
           sizes.samples);
  }
  if (options.mask.has_value()) {
    check_mask(checked, options.mask, q.dtype(), sizes);
  }
  if (reach_of(options.window_left) + right_reach_of(options) < 0) {
    refuse(checked, "the window is empty: it reaches {} keys to the left and {} to the right",
           reach_of(options.window_left), right_reach_of(options));
  }

  // The kernels count tiles in 32 bits. No tile has fewer than 16 rows, and a sequence may add one.
  const double tiles =
      static_cast<double>(sizes.samples) * static_cast<double>(std::max(sizes.queries, sizes.keys)) / 16 +
      static_cast<double>(sizes.sequences + 1);
  if (tiles * static_cast<double>(sizes.heads) > 0x1p29) {
    refuse(checked, "q has the shape {} and k {}, which is more than 2^33 rows", to_string(q.shape()),
           to_string(k.shape()));
  }
}

HeadRows plain_head_rows(const ConstTensor& tensor) {
  void* const data = const_cast<void*>(tensor.data());
  if (tensor.rank() == 3) {
    return {data, 0, stride_from_end(tensor, 1), stride_from_end(tensor, 2)};
  }
  return {data, stride_from_end(tensor, 3), stride_from_end(tensor, 2), stride_from_end(tensor, 1)};
}

HeadRows head_rows(const Call& call, const ConstTensor& tensor, Use use) {
  constexpr std::int64_t chunk = access_bytes / 2;
  const HeadRows rows = plain_head_rows(tensor);
  const bool is_usable = tensor.size() == 0 || tensor.shape()[tensor.rank() - 1] % chunk != 0 ||
                         (is_aligned(rows.data, access_bytes) &&
                          (rows.sample_stride | rows.head_stride | rows.row_stride) % chunk == 0);
  return is_usable ? rows : plain_head_rows(call.dense_copy(tensor, use));
}

AttentionParams attention_params(const AttentionSizes& sizes, const AttentionOptions& options,
                                 std::int32_t* status) {
  const auto integers = [](const ConstTensor& tensor) { return static_cast<const int*>(tensor.data()); };
  const ConstTensor& mask = options.mask;
  const float scale =
      options.scale.value_or(static_cast<float>(1 / std::sqrt(static_cast<double>(sizes.head_size))));
  const bool adds_mask = mask.has_value() && mask.dtype() != DType::u8;

  AttentionParams params{};
  params.batch = {
      .key_lengths = integers(options.key_lengths),
      .query_offsets = integers(options.query_offsets),
      .key_offsets = integers(options.key_offsets.has_value() ? options.key_offsets : options.query_offsets),
      .status = status,
      .sequences = static_cast<int>(sizes.sequences),
      .queries = static_cast<int>(sizes.queries),
      .keys = static_cast<int>(sizes.keys),
      .window_left = reach_of(options.window_left),
      .window_right = right_reach_of(options)};
  params.mask = {const_cast<void*>(mask.data()), stride_from_end(mask, 3), stride_from_end(mask, 2),
                 stride_from_end(mask, 1)};
  params.dropout = dropout_params(options.dropout);
  params.heads = static_cast<int>(sizes.heads);
  params.group = static_cast<int>(sizes.group());
  params.scale = scale;
  params.rate = static_cast<float>((adds_mask ? 1 : scale) * std::numbers::log2e);
  return params;
}

}  // namespace kiln::ops
