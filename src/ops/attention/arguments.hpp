// Declares and checks the arguments that the attention operations share, and hands them to the kernels.
#pragma once

#include <array>

#include <kiln/ops/attention.hpp>

#include "attention/params.hpp"
#include "ops/common/dropout.hpp"
#include "ops/common/shipped.hpp"

namespace kiln::ops {

inline constexpr DTypes attention_types = DTypes(DType::f16) | DType::bf16;
inline constexpr std::int64_t largest_head_size = 256;

/// Says whether the last axis is dense and no stride is negative.
bool has_dense_heads(const Layout& layout);

/// Returns the rules of a tensor with a row for each query, or for each key.
constexpr TensorRules heads_of(std::string_view shape, std::string_view type_of = "q") {
  return {.shape = shape,
          .types = attention_types,
          .type_of = type_of,
          .strides = Strides::any,
          .takes = has_dense_heads};
}

inline constexpr std::string_view query_shape = "queries..., head_size";
inline constexpr std::string_view key_shape = "keys..., head_size";

constexpr TensorRules statistics_rules(bool optional) {
  return {.shape = "queries..., 2",
          .types = DType::f32,
          .optional = optional,
          .strides = Strides::any,
          .takes = has_dense_heads};
}

template <class Args>
inline constexpr std::array attention_inputs = {
    input<&Args::q>("q", heads_of(query_shape, {})),
    input<&Args::k>("k", heads_of(key_shape)),
    input<&Args::v>("v", heads_of(key_shape)),
};

/// A scale outside this range would overflow the kernels' factors.
inline constexpr Range attention_scales{1e-30F, 1e30F, "from 1e-30 to 1e30"};

template <class Args>
inline constexpr auto attention_options = concatenate(
    std::array{
        setting<&Args::options, &AttentionOptions::scale>("scale", attention_scales),
        setting<&Args::options, &AttentionOptions::causal>("causal"),
        setting<&Args::options, &AttentionOptions::window_left>("window_left"),
        setting<&Args::options, &AttentionOptions::window_right>("window_right"),
        input<&Args::options, &AttentionOptions::mask>("mask", {.shape = "mask_rows..., mask_keys",
                                                                .types = attention_types | DType::u8,
                                                                .optional = true,
                                                                .strides = Strides::any,
                                                                .takes = has_dense_heads}),
        input<&Args::options, &AttentionOptions::key_lengths>(
            "key_lengths", {.shape = "batch", .types = DType::i32, .optional = true}),
        input<&Args::options, &AttentionOptions::query_offsets>(
            "query_offsets", {.shape = "offsets", .types = DType::i32, .optional = true}),
        input<&Args::options, &AttentionOptions::key_offsets>(
            "key_offsets", {.shape = "offsets", .types = DType::i32, .optional = true}),
    },
    dropout_arguments<&Args::options, &AttentionOptions::dropout>,
    std::array{setting<&Args::options, &AttentionOptions::portable>("portable"), status_word<Args>(),
               workspace_argument<Args>()});

inline constexpr std::array head_fields = {
    dtype_field("dtype", {.of = "q", .types = attention_types}),
    count_field("head_size"),
};

inline constexpr auto attention_fields = concatenate(
    head_fields,
    std::array{
        dtype_field("mask", {.fallback = "none", .types = attention_types | DType::u8, .may_be_none = true}),
        dropout_field,
        flag_field("portable",
                   {.fallback = "false", .meaning = "whether Hopper uses the kernels of other GPUs"}),
    });

/// Holds the sizes of a call. A packed batch counts as one sample.
struct AttentionSizes {
  std::int64_t samples;
  std::int64_t heads;
  std::int64_t key_heads;
  std::int64_t queries;
  std::int64_t keys;
  std::int64_t head_size;
  std::int64_t sequences;
  bool is_packed;

  AttentionSizes(const Layout& q, const Layout& k, const ConstTensor& query_offsets = {});

  [[nodiscard]] std::int64_t group() const { return key_heads > 0 ? heads / key_heads : 1; }
};

/// Refuses a head size that the kernels do not have, also in a manifest.
void check_head_size(std::string_view operation, std::int64_t head_size);

/// Refuses ranks, heads and lengths that do not fit together, or that the kernels cannot count.
void check_heads(const CheckedArguments& checked, const Layout& q, const Layout& k, bool is_packed);

/// Does as `check_heads`, and also checks the batch and the options.
void check_attention(const CheckedArguments& checked, const ConstTensor& q, const ConstTensor& k,
                     const AttentionOptions& options);

/// Returns a tensor as the kernels take it. Where a head is a multiple of 16 bytes, they need rows that start
/// at such multiples, and so get a dense copy of any other tensor.
HeadRows head_rows(const Call& call, const ConstTensor& tensor, Use use);

/// Returns the rows of a tensor that needs no alignment, or zeros if it is absent.
HeadRows plain_head_rows(const ConstTensor& tensor);

/// Returns the parameters that follow from the sizes and options. The caller adds the tensors and the order.
AttentionParams attention_params(const AttentionSizes& sizes, const AttentionOptions& options,
                                 std::int32_t* status);

}  // namespace kiln::ops
