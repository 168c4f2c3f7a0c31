// Every operation takes expanded, transposed, stepped and channels-last tensors. Each case below is one call
// with all of its tensors, and a case "in place" passes one tensor as both an input and an output.
#include "ops/layouts.hpp"

#include <kiln/ops/attention.hpp>
#include <kiln/ops/channel_norm.hpp>
#include <kiln/ops/conv.hpp>
#include <kiln/ops/copy.hpp>
#include <kiln/ops/decode_linear.hpp>
#include <kiln/ops/define.hpp>
#include <kiln/ops/dense.hpp>
#include <kiln/ops/embedding.hpp>
#include <kiln/ops/halo.hpp>
#include <kiln/ops/index.hpp>
#include <kiln/ops/list_update.hpp>
#include <kiln/ops/lists.hpp>
#include <kiln/ops/loss.hpp>
#include <kiln/ops/map.hpp>
#include <kiln/ops/norm.hpp>
#include <kiln/ops/optim.hpp>
#include <kiln/ops/rope.hpp>
#include <kiln/ops/sample.hpp>
#include <kiln/ops/softmax.hpp>
#include <kiln/ops/sparsity.hpp>
#include <kiln/ops/storage.hpp>
#include <kiln/ops/transducer.hpp>

namespace kiln::test::layouts {
namespace {

// All cases share a few shapes, so that the harness compiles few kernels.
constexpr Dims rows = {2, 3, 16};
constexpr Dims per_row = {2, 3};
constexpr Dims per_col = {16};
constexpr Dims scalar = {1};

constexpr auto norm_cases = std::to_array<LayoutCase>({
    {"layer_norm",
     [](CallTensors& t) {
       ops::layer_norm(t.runtime, {t.in(rows), t.in(per_col), t.in(per_col), t.out(rows), t.out(per_row),
                                   t.out(per_row), t.in(rows), t.out(rows)});
     }},
    {"rms_norm",
     [](CallTensors& t) {
       ops::rms_norm(t.runtime,
                     {t.in(rows), t.in(per_col), t.out(rows), t.out(per_row), t.in(rows), t.out(rows)});
     }},
    {"rms_norm",
     [](CallTensors& t) {
       const Tensor x = t.out(rows);
       const Tensor residual = t.out(rows);
       ops::rms_norm(t.runtime,
                     {.x = x, .weight = t.in(per_col), .y = x, .residual = residual, .sum = residual});
     },
     Agreement::bits, "in_place"},
    {"layer_norm_backward",
     [](CallTensors& t) {
       ops::layer_norm_backward(t.runtime, {.dy = t.in(rows),
                                            .x = t.in(rows),
                                            .weight = t.in(per_col),
                                            .mean = t.in(per_row),
                                            .rstd = t.in(per_row),
                                            .dx = t.out(rows),
                                            .dweight = t.out(per_col),
                                            .dbias = t.out(per_col),
                                            .dsum = t.in(rows)});
     }},
    {"rms_norm_backward",
     [](CallTensors& t) {
       const Tensor dy = t.out(rows);
       ops::rms_norm_backward(t.runtime, {.dy = dy,
                                          .weight = t.in(per_col),
                                          .y = t.in(rows),
                                          .rstd = t.in(per_row),
                                          .dx = dy,
                                          .dweight = t.out(per_col)});
     },
     Agreement::bits, "in_place"},
});

constexpr Dims scores = {2, 3, 4, 16};

constexpr auto softmax_and_loss_cases = std::to_array<LayoutCase>({
    {"softmax",
     [](CallTensors& t) {
       ops::softmax(t.runtime, {t.in(scores), t.out(scores), t.indices(DType::u8, {2, 1, 4, 16}, 2)});
     }},
    {"softmax",
     [](CallTensors& t) {
       const Tensor x = t.out(scores);
       ops::softmax(t.runtime, {.x = x, .y = x, .causal = true});
     },
     Agreement::bits, "in_place"},
    {"softmax",
     [](CallTensors& t) {
       ops::softmax(t.runtime, {.x = t.in(scores),
                                .y = t.out(scores),
                                .mask = t.in({2, 1, 4, 16}),
                                .dropout = {.chance = 0.5F},
                                .dropped = t.out(scores)});
     },
     Agreement::bits, "with_dropout"},
    {"softmax_backward",
     [](CallTensors& t) { ops::softmax_backward(t.runtime, {t.in(scores), t.in(scores), t.out(scores)}); }},
    {"cross_entropy",
     [](CallTensors& t) {
       ops::cross_entropy(t.runtime, {t.in(rows), t.indices(DType::i64, per_row, 16), t.out(per_row),
                                      t.out(per_row), t.out(rows), t.in(per_row)});
     }},
    {"cross_entropy",
     [](CallTensors& t) {
       const Tensor logits = t.out(rows);
       ops::cross_entropy(t.runtime, {.logits = logits,
                                      .labels = t.indices(DType::i64, per_row, 16),
                                      .loss = t.out(per_row),
                                      .dlogits = logits});
     },
     Agreement::bits, "in_place"},
    {"cross_entropy_backward",
     [](CallTensors& t) {
       ops::cross_entropy_backward(t.runtime, {t.in(rows), t.indices(DType::i64, per_row, 16), t.in(per_row),
                                               t.out(rows), t.in(per_row)});
     }},
    {"focal_loss",
     [](CallTensors& t) {
       ops::focal_loss(t.runtime, {t.in(rows), t.indices(DType::i64, per_row, 16), t.in(scalar),
                                   t.out(scalar), t.out(rows), t.in(scalar)});
     },
     Agreement::rounding},
});

constexpr Dims heads = {4, 2, 3, 16};
constexpr Dims packed_heads = {6, 3, 16};
constexpr Dims rotations = {4, 16};
constexpr Dims sources = {4, 16};
constexpr Dims gathered = {6, 16};

constexpr auto rope_and_index_cases = std::to_array<LayoutCase>({
    {"rope",
     [](CallTensors& t) {
       ops::rope(t.runtime,
                 {.x = t.in(heads), .y = t.out(heads), .cos = t.in(rotations), .sin = t.in(rotations)});
     },
     Agreement::rounding},
    {"rope",
     [](CallTensors& t) {
       const Tensor x = t.out(heads);
       ops::rope(t.runtime, {.x = x, .y = x, .cos = t.in(rotations), .sin = t.in(rotations)});
     },
     Agreement::rounding, "in_place"},
    {"rope_backward",
     [](CallTensors& t) {
       ops::rope_backward(t.runtime, {.dy = t.in(packed_heads),
                                      .dx = t.out(packed_heads),
                                      .angles = t.in(rotations),
                                      .offsets = t.given(DType::i32, {3}, {0, 2, 6})});
     },
     Agreement::rounding},
    {"index_multiply",
     [](CallTensors& t) {
       ops::index_multiply(t.runtime,
                           {t.in(sources), t.in(rows), t.indices(DType::i64, per_row, 4), t.out(rows)});
     }},
    {"index_multiply_backward",
     [](CallTensors& t) {
       const Tensor dy = t.out(gathered);
       ops::index_multiply_backward(
           t.runtime, {dy, t.in(sources), t.in(gathered), t.indices(DType::i64, {6}, 4), t.out(sources), dy});
     },
     Agreement::rounding, "in_place"},
    {"index_multiply_double_backward",
     [](CallTensors& t) {
       ops::index_multiply_double_backward(
           t.runtime, {t.in(sources), t.in(gathered), t.in(gathered), t.in(sources), t.in(gathered),
                       t.indices(DType::i64, {6}, 4), t.out(gathered), t.out(sources), t.out(gathered)});
     },
     Agreement::rounding},
    {"copy", [](CallTensors& t) { ops::copy(t.runtime, {t.in(heads), t.out(heads)}); }},
});

// A first layer takes `rows` to `hidden`, and a second takes that back.
constexpr Dims hidden = {2, 3, 8};
constexpr Dims weight1 = {8, 16};
constexpr Dims bias1 = {8};
constexpr Dims weight2 = {16, 8};

constexpr auto dense_cases = std::to_array<LayoutCase>({
    {"matmul",
     [](CallTensors& t) {
       ops::matmul(
           t.runtime,
           {.a = t.in(rows), .b = t.in({2, 16, 8}), .bias = t.in(bias1), .c = t.out(hidden), .beta = 0.5F});
     },
     Agreement::rounding},
    {"linear",
     [](CallTensors& t) {
       ops::linear(t.runtime, {t.in(rows), t.in(weight1), t.in(bias1), t.out(hidden), t.out(hidden),
                               ops::Activation::gelu_erf});
     },
     Agreement::rounding},
    {"linear_backward",
     [](CallTensors& t) {
       ops::linear_backward(t.runtime, {.dy = t.in(hidden),
                                        .x = t.in(rows),
                                        .weight = t.in(weight1),
                                        .z = t.in(hidden),
                                        .dx = t.out(rows),
                                        .dweight = t.out(weight1),
                                        .dbias = t.out(bias1),
                                        .activation = ops::Activation::gelu_erf,
                                        .accumulate = true});
     },
     Agreement::rounding},
    {"mlp",
     [](CallTensors& t) {
       const std::array<ops::DenseLayer, 2> layers = {
           {{t.in(weight1), t.in(bias1), t.out(hidden)}, {t.in(weight2), t.in(per_col), t.out(rows)}}};
       ops::mlp(t.runtime, {t.in(rows), layers});
     },
     Agreement::rounding},
    {"mlp_backward",
     [](CallTensors& t) {
       const std::array<ops::DenseLayer, 2> layers = {{
           {.weight = t.in(weight1),
            .y = t.out(hidden),
            .dweight = t.out(weight1),
            .dbias = t.out(bias1),
            .activation = ops::Activation::sigmoid},
           {.weight = t.in(weight2), .y = t.out(rows), .dweight = t.out(weight2), .dbias = t.out(per_col)},
       }};
       ops::mlp_backward(t.runtime, {t.in(rows), t.in(rows), layers, t.out(rows)});
     },
     Agreement::rounding},
    {"linear_gelu_linear",
     [](CallTensors& t) {
       ops::linear_gelu_linear(t.runtime, {t.in(rows), t.in(weight1), t.in(bias1), t.in(weight2),
                                           t.in(per_col), t.out(hidden), t.out(hidden), t.out(rows)});
     },
     Agreement::rounding},
    {"linear_gelu_linear_backward",
     [](CallTensors& t) {
       ops::linear_gelu_linear_backward(
           t.runtime, {t.in(rows), t.in(rows), t.in(weight1), t.in(weight2), t.in(hidden), t.in(hidden),
                       t.out(rows), t.out(weight1), t.out(bias1), t.out(weight2), t.out(per_col)});
     },
     Agreement::rounding},
});

constexpr Dims images = {2, 8, 3, 4};
constexpr Dims per_channel = {8};
constexpr Dims per_group = {2, 4};
constexpr Dims record = {2 * 8 + 1};
constexpr Dims records = {2, 2 * 8 + 1};

ops::BatchNormArgs batch_norm_args(CallTensors& t) {
  return {t.in(images),       t.in(per_channel),  t.in(per_channel),  t.out(images),      t.out(per_channel),
          t.out(per_channel), t.out(per_channel), t.out(per_channel), t.out(per_channel), t.in(images)};
}

ops::BatchNormBackwardArgs batch_norm_backward_args(CallTensors& t) {
  return {t.in(images),       t.in(images),      t.in(per_channel), t.in(per_channel),
          t.in(per_channel),  t.in(per_channel), t.out(images),     t.out(per_channel),
          t.out(per_channel), t.in(images),      t.out(images)};
}

constexpr auto channel_norm_cases = std::to_array<LayoutCase>({
    {"batch_norm", [](CallTensors& t) { ops::batch_norm(t.runtime, batch_norm_args(t)); },
     Agreement::rounding},
    {"batch_norm",
     [](CallTensors& t) {
       const Tensor x = t.out(images);
       ops::batch_norm(t.runtime, {.x = x, .y = x, .channels = ops::Channels::last});
     },
     Agreement::rounding, "in_place"},
    {"batch_norm_statistics",
     [](CallTensors& t) {
       const ops::BatchNormArgs args = batch_norm_args(t);
       ops::batch_norm_statistics(t.runtime, args, t.out(record));
     },
     Agreement::rounding},
    {"batch_norm_merge",
     [](CallTensors& t) {
       const ops::BatchNormArgs args = batch_norm_args(t);
       ops::batch_norm_merge(t.runtime, args, t.in(records));
     },
     Agreement::rounding},
    {"batch_norm_apply", [](CallTensors& t) { ops::batch_norm_apply(t.runtime, batch_norm_args(t)); },
     Agreement::rounding},
    {"batch_norm_backward",
     [](CallTensors& t) { ops::batch_norm_backward(t.runtime, batch_norm_backward_args(t)); },
     Agreement::rounding},
    {"batch_norm_backward_reduce",
     [](CallTensors& t) {
       const ops::BatchNormBackwardArgs args = batch_norm_backward_args(t);
       ops::batch_norm_backward_reduce(t.runtime, args, t.out(record));
     },
     Agreement::rounding},
    {"batch_norm_backward_apply",
     [](CallTensors& t) {
       const ops::BatchNormBackwardArgs args = batch_norm_backward_args(t);
       ops::batch_norm_backward_apply(t.runtime, args, t.in(records));
     },
     Agreement::rounding},
    {"group_norm",
     [](CallTensors& t) {
       ops::group_norm(t.runtime, {t.in(images), t.in(per_channel), t.in(per_channel), t.out(images),
                                   t.out(per_group), t.out(per_group), ops::Channels::first, 4});
     },
     Agreement::rounding},
    {"group_norm_backward",
     [](CallTensors& t) {
       ops::group_norm_backward(t.runtime, {t.in(images), t.in(images), t.in(per_channel), t.in(per_channel),
                                            t.in(per_group), t.in(per_group), t.out(images),
                                            t.out(per_channel), t.out(per_channel), ops::Channels::first, 4});
     },
     Agreement::rounding},
});

// Two samples have up to 4 frames and 2 labels.
constexpr Dims cells = {2, 4, 3, 16};
constexpr Dims frames = {2, 4, 16};
constexpr Dims label_states = {2, 3, 16};
constexpr Dims per_sample = {2};

ops::TransducerBatch ragged_batch(CallTensors& t) {
  return {t.given(DType::i32, per_sample, {4, 3}), t.given(DType::i32, per_sample, {1, 2})};
}

ops::TransducerBatch packed_batch(CallTensors& t) {
  ops::TransducerBatch batch = ragged_batch(t);
  batch.ends = t.given(DType::i64, per_sample, {8, 17});
  return batch;
}

constexpr auto transducer_cases = std::to_array<LayoutCase>({
    {"transducer_joint",
     [](CallTensors& t) {
       ops::transducer_joint(t.runtime, {.f = t.in(frames),
                                         .g = t.in(label_states),
                                         .batch = ragged_batch(t),
                                         .h = t.out(cells),
                                         .passed = t.out(cells, DType::u8),
                                         .dropout = 0.5F,
                                         .step = t.indices(DType::i64, scalar, 100)});
     }},
    {"transducer_joint_backward",
     [](CallTensors& t) {
       ops::transducer_joint_backward(t.runtime, {t.in(cells), ragged_batch(t), t.out(frames),
                                                  t.out(label_states), t.indices(DType::u8, cells, 2)});
     }},
    {"transducer_loss",
     [](CallTensors& t) {
       const Tensor logits = t.out(cells);
       ops::transducer_loss(t.runtime, {.logits = logits,
                                        .labels = t.indices(DType::i32, {2, 2}, 15),
                                        .batch = ragged_batch(t),
                                        .loss = t.out(per_sample),
                                        .dlogits = logits,
                                        .dloss = t.in(per_sample),
                                        .blank = 15});
     },
     Agreement::bits, "in_place"},
    {"transducer_loss_backward",
     [](CallTensors& t) {
       const ConstTensor logits = t.in({17, 16});
       const ConstTensor labels = t.indices(DType::i32, {2, 2}, 15);
       const ops::TransducerBatch batch = packed_batch(t);
       const Tensor lattice = t.out({17, ops::transducer_cell_floats});
       ops::transducer_loss(t.runtime, {.logits = logits,
                                        .labels = labels,
                                        .batch = batch,
                                        .loss = t.out(per_sample),
                                        .lattice = lattice,
                                        .blank = 15});
       ops::transducer_loss_backward(t.runtime,
                                     {logits, labels, batch, lattice, t.out({17, 16}), t.in(per_sample), 15});
     }},
});

constexpr Dims pruned = {5, 16};

ConstTensor column_order(CallTensors& t) {
  return t.given(DType::i32, per_col, {3, 9, 0, 12, 5, 15, 1, 7, 10, 2, 14, 6, 8, 13, 4, 11});
}

constexpr auto sparsity_cases = std::to_array<LayoutCase>({
    {"kept_magnitude",
     [](CallTensors& t) { ops::kept_magnitude(t.runtime, {t.in(pruned), t.out(scalar), column_order(t)}); }},
    {"score_permutations",
     [](CallTensors& t) {
       const std::vector<std::int32_t> table = ops::stripe_partitions(2);
       ops::score_permutations(t.runtime, {t.in(pruned), t.given(DType::i32, {3, 2}, {0, 1, 2, 3, 1, 3}),
                                           t.given(DType::i32, {35, 8}, {table.begin(), table.end()}),
                                           t.out({3}), t.out({3}, DType::i32), column_order(t)});
     }},
    {"score_swaps",
     [](CallTensors& t) {
       ops::score_swaps(t.runtime, {t.in(pruned), t.given(DType::i32, {3, 2}, {0, 1, 2, 3, 1, 3}),
                                    t.out({3, 16}), column_order(t)});
     }},
    {"search_permutation",
     [](CallTensors& t) {
       t.returned = ops::search_permutation(t.runtime, {.weight = t.in(pruned), .escapes = 0}).order;
     }},
});

// Each list has two tensors.
constexpr Dims per_tensor = {2};

std::vector<ConstTensor> in_list(CallTensors& t) {
  return {t.in(rows), t.in(per_col)};
}

std::vector<Tensor> out_list(CallTensors& t) {
  return {t.out(rows), t.out(per_col)};
}

std::int32_t* flag_word(CallTensors& t) {
  return static_cast<std::int32_t*>(t.out({}, DType::i32).data());
}

constexpr auto list_cases = std::to_array<LayoutCase>({
    {"scale",
     [](CallTensors& t) {
       ops::scale(t.runtime, {in_list(t), out_list(t), t.out(scalar), t.out(per_tensor), t.in(per_tensor)});
     }},
    {"axpby",
     [](CallTensors& t) {
       const std::vector<Tensor> y = out_list(t);
       ops::axpby(t.runtime, {in_list(t), y, y, t.in(per_tensor), 2});
     },
     Agreement::bits, "in_place"},
    {"cast", [](CallTensors& t) { ops::cast(t.runtime, {in_list(t), out_list(t)}); }},
    {"flatten", [](CallTensors& t) { ops::flatten(t.runtime, {in_list(t), t.out({2 * 3 * 16 + 16})}); }},
    {"list_norm",
     [](CallTensors& t) { ops::list_norm(t.runtime, {in_list(t), t.out(scalar), t.out(per_tensor)}); },
     Agreement::rounding},
    {"clip_by_norm", [](CallTensors& t) { ops::clip_by_norm(t.runtime, {out_list(t), t.out(scalar)}); },
     Agreement::rounding},
    {"check_finite",
     [](CallTensors& t) {
       ops::check_finite(t.runtime, {.x = in_list(t), .clear = true, .overflow = flag_word(t)});
     }},
    {"update_loss_scale",
     [](CallTensors& t) {
       ops::update_loss_scale(t.runtime, {.scale = t.out(scalar),
                                          .good_steps = t.out(scalar, DType::i32),
                                          .credit = t.out(scalar, DType::i32),
                                          .overflow = flag_word(t)});
     }},
    {"list_update",
     [](CallTensors& t) {
       const ops::ListUpdate descend(
           t.runtime, {.lists = {{"g", ops::Use::read}, {"p"}}, .scalars = {"lr"}, .code = "p -= lr * g;"});
       descend.run({{in_list(t), out_list(t)}, {t.in(per_tensor)}});
     }},
});

constexpr auto optimizer_cases = std::to_array<LayoutCase>({
    {"adam",
     [](CallTensors& t) {
       ops::adam(t.runtime, {.grads = in_list(t),
                             .params = out_list(t),
                             .m = out_list(t),
                             .v = out_list(t),
                             .step = ops::Step::counted_in(t.out(per_tensor, DType::i32)),
                             .lr = t.in(per_tensor)});
     }},
    {"adam_undo",
     [](CallTensors& t) {
       ops::adam_undo(t.runtime, {.grads = in_list(t),
                                  .params = out_list(t),
                                  .m = out_list(t),
                                  .v = out_list(t),
                                  .step = 2,
                                  .reversible = true});
     }},
    {"sgd",
     [](CallTensors& t) {
       ops::sgd(t.runtime,
                {.grads = in_list(t), .params = out_list(t), .m = out_list(t), .step = 2, .momentum = 0.9});
     }},
    {"adagrad",
     [](CallTensors& t) {
       ops::adagrad(t.runtime, {.grads = in_list(t), .params = out_list(t), .v = out_list(t)});
     }},
    {"novograd",
     [](CallTensors& t) {
       ops::novograd(t.runtime, {.grads = in_list(t),
                                 .params = out_list(t),
                                 .m = out_list(t),
                                 .norms = t.out(per_tensor),
                                 .step = 2,
                                 .lr = 1});
     },
     Agreement::rounding},
    {"lamb",
     [](CallTensors& t) {
       ops::lamb(t.runtime, {.grads = in_list(t),
                             .params = out_list(t),
                             .m = out_list(t),
                             .v = out_list(t),
                             .param_norms = t.out(per_tensor),
                             .update_norms = t.out(per_tensor),
                             .step = 2,
                             .lr = 1});
     },
     Agreement::rounding},
    {"lamb_updates",
     [](CallTensors& t) {
       ops::lamb_updates(t.runtime, {.grads = in_list(t),
                                     .params = out_list(t),
                                     .m = out_list(t),
                                     .v = out_list(t),
                                     .updates = out_list(t),
                                     .param_norms = t.out(per_tensor),
                                     .update_norms = t.out(per_tensor),
                                     .step = 2});
     },
     Agreement::rounding},
    {"lamb_apply",
     [](CallTensors& t) {
       ops::lamb_apply(t.runtime, {.updates = in_list(t),
                                   .params = out_list(t),
                                   .param_norms = t.in(per_tensor),
                                   .update_norms = t.in(per_tensor),
                                   .update_norm_indices = t.given(DType::i64, per_tensor, {1, 0})});
     }},
});

constexpr Dims attended = {2, 2, 3, 64};
constexpr Dims statistics = {2, 2, 3, 2};

ConstTensor in_heads(CallTensors& t) {
  return t.in(attended, DType::bf16);
}

Tensor out_heads(CallTensors& t) {
  return t.out(attended, DType::bf16);
}

ops::AttentionOptions masked_and_padded(CallTensors& t) {
  return {.mask = t.indices(DType::u8, {2, 2, 3, 3}, 2), .key_lengths = t.indices(DType::i32, {2}, 4)};
}

constexpr auto attention_cases = std::to_array<LayoutCase>({
    {"attention",
     [](CallTensors& t) {
       ops::attention(t.runtime, {in_heads(t), in_heads(t), in_heads(t), out_heads(t), t.out(statistics),
                                  masked_and_padded(t)});
     }},
    {"attention_backward",
     [](CallTensors& t) {
       ops::attention_backward(
           t.runtime, {in_heads(t), in_heads(t), in_heads(t), in_heads(t), in_heads(t), t.in(statistics),
                       out_heads(t), out_heads(t), out_heads(t), masked_and_padded(t)});
     }},
    {"attention_decode",
     [](CallTensors& t) {
       ops::attention_decode(t.runtime,
                             {in_heads(t), in_heads(t), in_heads(t), t.given(DType::i32, {2}, {6, 4}),
                              t.indices(DType::i32, {2, 2}, 2), out_heads(t)});
     }},
});

constexpr auto model_cases = std::to_array<LayoutCase>({
    {"map",
     [](CallTensors& t) {
       ops::map(t.runtime, {.formula = "y = a * b",
                            .inputs = {{"a", t.in(rows)}, {"b", t.in(per_col)}},
                            .outputs = {{"y", t.out(rows)}}});
     }},
    {"add", [](CallTensors& t) { ops::add(t.runtime, {t.in(rows), t.in(per_col), t.out(rows)}); }},
    {"convert", [](CallTensors& t) { ops::convert(t.runtime, {t.in(rows), t.out(rows, DType::bf16)}); }},
    {"swiglu", [](CallTensors& t) { ops::swiglu(t.runtime, {t.in(rows), t.in(rows), t.out(rows)}); }},
    {"geglu", [](CallTensors& t) { ops::geglu(t.runtime, {t.in(rows), t.in(rows), t.out(rows)}); }},
    {"swiglu_backward",
     [](CallTensors& t) {
       ops::swiglu_backward(t.runtime, {t.in(rows), t.in(rows), t.in(rows), t.out(rows), t.out(rows)});
     }},
    {"geglu_backward",
     [](CallTensors& t) {
       ops::geglu_backward(t.runtime, {t.in(rows), t.in(rows), t.in(rows), t.out(rows), t.out(rows)});
     }},
    {"embedding",
     [](CallTensors& t) {
       ops::embedding(t.runtime, {t.indices(DType::i64, per_row, 4), t.in({4, 16}), t.out(rows), t.in(rows)});
     }},
    {"embedding_backward",
     [](CallTensors& t) {
       ops::embedding_backward(t.runtime,
                               {t.in(rows), t.indices(DType::i32, per_row, 4), t.out({4, 16}), true});
     }},
    {"dropout",
     [](CallTensors& t) { ops::dropout(t.runtime, {t.in(rows), t.out(rows), t.in(rows), {0.5F}}); }},
    {"sample", [](CallTensors& t) { ops::sample(t.runtime, {t.in(rows), t.out(per_row, DType::i64)}); }},
    {"rope_and_cache",
     [](CallTensors& t) {
       ops::rope_and_cache(
           t.runtime, {in_heads(t), in_heads(t), t.given(DType::i32, per_row, {0, 1, 2, 2, 0, 1}),
                       out_heads(t), out_heads(t), in_heads(t), out_heads(t), t.in({3, 64}), t.in({3, 64})});
     },
     Agreement::rounding},
    {"decode_linear",
     [](CallTensors& t) {
       ops::decode_linear(t.runtime, {t.in(rows), t.in({16, 16}), t.in(per_col), t.in({16, 16}), t.in(rows),
                                      t.out(rows), ops::Activation::silu, ops::InputNorm::layer,
                                      t.in(per_col), t.in(per_col), 1e-5F, true});
     }},
});

constexpr Dims image = {2, 3, 4, 8};
constexpr Dims pointwise = {8, 1, 1, 8};
constexpr Dims filters = {8, 3, 3, 8};
constexpr Dims per_filter = {8};

ConstTensor in_16(CallTensors& t, const Dims& shape = image) {
  return t.in(shape, DType::bf16);
}

Tensor out_16(CallTensors& t, const Dims& shape = image) {
  return t.out(shape, DType::bf16);
}

/// Calls `exchange(neighbours)` for a rank that is both of its own neighbours.
template <class Exchange>
void in_ring(CallTensors& t, Exchange exchange) {
  PeerPool pool(t.runtime, 1 << 16, 0);
  pool.connect(std::vector<PeerPool::Handle>{pool.handle()});
  ops::Neighbours ring(t.runtime, pool, 1024);
  ring.choose(0, 0);
  exchange(&ring);
}

void through_a_file(CallTensors& t) {
  const test::Scratch folder;
  const std::string path = (folder / "tensor").string();
  ops::save_tensors(t.runtime, {.path = path, .tensors = {{t.in(rows), 0}}});
  ops::load_tensors(t.runtime, {.path = path, .tensors = {{t.out(rows), 0}}});
}

constexpr auto image_and_transfer_cases = std::to_array<LayoutCase>({
    {"conv2d",
     [](CallTensors& t) {
       ops::conv2d(t.runtime, {.x = in_16(t),
                               .weight = in_16(t, filters),
                               .bias = t.in(per_filter),
                               .residual = in_16(t),
                               .y = out_16(t),
                               .options = {.padding = 1}});
     },
     Agreement::rounding},
    {"conv2d_backward",
     [](CallTensors& t) {
       ops::conv2d_backward(t.runtime, {.dy = in_16(t),
                                        .x = in_16(t),
                                        .weight = in_16(t, pointwise),
                                        .dx = out_16(t),
                                        .dweight = t.out(pointwise),
                                        .dbias = t.out(per_filter)});
     },
     Agreement::rounding},
    {"bottleneck",
     [](CallTensors& t) {
       ops::bottleneck(t.runtime, {.x = in_16(t),
                                   .weight1 = in_16(t, pointwise),
                                   .scale1 = t.in(per_filter),
                                   .weight2 = in_16(t, filters),
                                   .weight3 = in_16(t, pointwise),
                                   .hidden1 = out_16(t),
                                   .hidden2 = out_16(t),
                                   .y = out_16(t)});
     },
     Agreement::rounding},
    {"bottleneck_backward",
     [](CallTensors& t) {
       ops::bottleneck_backward(t.runtime, {.dy = in_16(t),
                                            .x = in_16(t),
                                            .weight1 = in_16(t, pointwise),
                                            .weight2 = in_16(t, filters),
                                            .weight3 = in_16(t, pointwise),
                                            .hidden1 = in_16(t),
                                            .hidden2 = in_16(t),
                                            .y = in_16(t),
                                            .dx = out_16(t),
                                            .dweight2 = t.out(filters)});
     },
     Agreement::rounding},
    {"halo_exchange",
     [](CallTensors& t) {
       in_ring(t, [&](ops::Neighbours* ring) {
         ops::halo_exchange(t.runtime, {.x = t.out(rows), .neighbours = ring});
       });
     }},
    {"neighbour_exchange",
     [](CallTensors& t) {
       in_ring(t, [&](ops::Neighbours* ring) {
         ops::neighbour_exchange(t.runtime, {t.in(rows), t.in(rows), t.out(rows), t.out(rows), ring});
       });
     }},
    {"save_tensors", through_a_file},
    {"load_tensors", through_a_file},
});

constexpr auto all_cases =
    ops::concatenate(norm_cases, softmax_and_loss_cases, attention_cases, rope_and_index_cases, dense_cases,
                     channel_norm_cases, transducer_cases, sparsity_cases, list_cases, optimizer_cases,
                     model_cases, image_and_transfer_cases);

TEST_P(LayoutsTest, GiveTheResultsOfDenseTensors) {
  const CallTensors dense = results_with({});
  for (std::size_t index = 0; index < dense.stored.size(); ++index) {
    for (std::size_t i = 0; i < odd_layout_names.size(); ++i) {
      const auto layout = static_cast<OddLayout>(i);
      const CallTensors::Stored& tensor = dense.stored[index];
      if (!strides_in(layout, tensor.layout.shape()) || (is_expanded(layout) && !tensor.may_expand)) {
        continue;
      }

      SCOPED_TRACE(testing::Message() << "tensor " << index << " is " << odd_layout_names.at(i));
      EXPECT_NO_THROW(
          expect_same_results(results_with({{index, layout}}), results_with({{index, layout, true}})));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Every, LayoutsTest, testing::ValuesIn(all_cases), testing::PrintToStringParamName());

TEST(Layouts, AreTriedForEveryOperation) {
  for (const ops::Operation* const operation : ops::operations()) {
    EXPECT_TRUE(operation->run == nullptr ||
                std::ranges::count(all_cases, operation->name, &LayoutCase::operation) > 0)
        << operation->name;
  }
}

}  // namespace
}  // namespace kiln::test::layouts
