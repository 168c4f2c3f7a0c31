// The forward and backward passes of GPT-2 on one GPU, in bf16.
#pragma once

#include <numeric>
#include <span>
#include <vector>

#include <kiln/ops/attention.hpp>
#include <kiln/ops/dense.hpp>
#include <kiln/ops/embedding.hpp>
#include <kiln/ops/loss.hpp>
#include <kiln/ops/norm.hpp>

#include "train/parameters.hpp"

namespace example {

namespace ops = kiln::ops;

struct BatchShape {
  std::int64_t sequences;
  std::int64_t length;

  [[nodiscard]] std::int64_t tokens() const { return sequences * length; }
};

class Gpt2 {
 public:
  /// With `repeatable`, a run repeats bit for bit, and is a little slower.
  Gpt2(kiln::Runtime& runtime, kiln::StreamRef stream, const Config& config, BatchShape batch,
       bool repeatable)
      : parameters(runtime, stream, config),
        runtime_(runtime),
        stream_(stream),
        c_(config),
        batch_(batch),
        options_{.tune = !repeatable},
        is_repeatable_(repeatable) {
    for (int layer = 0; layer < c_.layers; ++layer) {
      saved_.push_back({new_norm(), rows_of(3 * c_.width), rows_of(c_.width),
                        arena_.zeros(DType::f32, {batch.sequences, c_.heads, batch.length, 2}), new_norm(),
                        rows_of(c_.hidden), rows_of(c_.hidden)});
    }
    std::vector<int> positions(batch.tokens());
    std::ranges::generate(positions,
                          [&, token = 0]() mutable { return token++ % static_cast<int>(batch.length); });
    positions_ = arena_.holding(positions, {batch.tokens()});
  }

  /// Takes the tokens of a batch, and one more. Each token's label is the one after it.
  void load_batch(std::span<const std::int64_t> tokens) {
    kiln::copy(runtime_, tokens_.data(), tokens.data(), tokens.size_bytes(), stream_);
  }

  /// Queues the batch's loss and all gradients. This can be captured as a graph.
  void find_gradients() {
    forward();
    ops::cross_entropy(runtime_,
                       {.logits = logits_,
                        .labels = slice(tokens_, 0, 1, batch_.tokens()),
                        .loss = losses_,
                        .dlogits = logits_,
                        .classes = c_.vocabulary,
                        .mean = loss_},
                       stream_);
    backward();
  }

  /// Waits for the work so far, and returns the mean loss.
  [[nodiscard]] float loss() const {
    float host = 0;
    kiln::copy(runtime_, &host, loss_.data(), sizeof host, stream_);
    runtime_.synchronize(stream_);
    return host;
  }

  Parameters parameters;

 private:
  // The backward pass needs these of the forward pass.
  struct SavedNorm {
    Tensor x;  ///< the residual stream
    Tensor y;
    Tensor mean;
    Tensor rstd;
  };

  struct SavedBlock {
    SavedNorm first_norm;
    Tensor qkv;
    Tensor attended;
    Tensor statistics;
    SavedNorm second_norm;
    Tensor z;  ///< what GELU is applied to
    Tensor hidden;
  };

  /// Each layer leaves its result in `branch_`, and the next norm adds that to the residual stream.
  void forward() {
    ops::embedding(runtime_, {.ids = inputs(), .table = parameters.tokens.value, .y = branch_}, stream_);
    ops::embedding(runtime_, {.ids = positions_, .table = parameters.positions.value, .y = dstream_},
                   stream_);

    Tensor residual = dstream_;
    for (int layer = 0; layer < c_.layers; ++layer) {
      const BlockLayers& p = parameters.blocks[layer];
      const SavedBlock& s = saved_[layer];
      add_and_norm(p.first_norm, residual, s.first_norm);
      dense(p.qkv, s.first_norm.y, s.qkv);
      ops::attention(runtime_,
                     {part(s.qkv, 0),
                      part(s.qkv, 1),
                      part(s.qkv, 2),
                      part(s.attended, 0),
                      s.statistics,
                      {.causal = true}},
                     stream_);
      dense(p.mix, s.attended, branch_);

      add_and_norm(p.second_norm, s.first_norm.x, s.second_norm);
      ops::linear_gelu_linear(runtime_,
                              {.x = s.second_norm.y,
                               .weight1 = p.up.weight.value,
                               .bias1 = p.up.bias.value,
                               .weight2 = p.down.weight.value,
                               .bias2 = p.down.bias.value,
                               .z = s.z,
                               .hidden = s.hidden,
                               .y = branch_,
                               .options = options_},
                              stream_);
      residual = s.second_norm.x;
    }
    add_and_norm(parameters.last_norm, residual, last_norm_);
    dense({parameters.tokens, {}}, last_norm_.y, logits_);
  }

  /// Each layer leaves the gradient of its input in `branch_`, and its norm adds to that of the stream.
  void backward() {
    dense_backward({parameters.tokens, {}}, logits_, last_norm_.y);
    norm_backward(parameters.last_norm, last_norm_, {});

    for (std::int64_t layer = c_.layers - 1; layer >= 0; --layer) {
      const BlockLayers& p = parameters.blocks[layer];
      const SavedBlock& s = saved_[layer];
      ops::linear_gelu_linear_backward(runtime_,
                                       {.dy = dstream_,
                                        .x = s.second_norm.y,
                                        .weight1 = p.up.weight.value,
                                        .weight2 = p.down.weight.value,
                                        .z = s.z,
                                        .hidden = s.hidden,
                                        .dx = branch_,
                                        .dweight1 = p.up.weight.gradient,
                                        .dbias1 = p.up.bias.gradient,
                                        .dweight2 = p.down.weight.gradient,
                                        .dbias2 = p.down.bias.gradient,
                                        .options = options_},
                                       stream_);
      norm_backward(p.second_norm, s.second_norm, dstream_);

      dense_backward(p.mix, dstream_, s.attended);
      ops::attention_backward(runtime_,
                              {part(branch_, 0),
                               part(s.qkv, 0),
                               part(s.qkv, 1),
                               part(s.qkv, 2),
                               part(s.attended, 0),
                               s.statistics,
                               part(dqkv_, 0),
                               part(dqkv_, 1),
                               part(dqkv_, 2),
                               {.causal = true},
                               !is_repeatable_},
                              stream_);
      dense_backward(p.qkv, dqkv_, s.first_norm.y);
      norm_backward(p.first_norm, s.first_norm, dstream_);
    }

    // The table of tokens already has its gradient as the last layer's weight.
    ops::embedding_backward(
        runtime_, {.dy = dstream_, .ids = inputs(), .dtable = parameters.tokens.gradient, .accumulate = true},
        stream_);
    ops::embedding_backward(
        runtime_, {.dy = dstream_, .ids = positions_, .dtable = parameters.positions.gradient}, stream_);
  }

  void dense(const Layer& p, const Tensor& x, const Tensor& y) {
    ops::linear(runtime_,
                {.x = x, .weight = p.weight.value, .bias = p.bias.value, .y = y, .options = options_},
                stream_);
  }

  void dense_backward(const Layer& p, const Tensor& dy, const Tensor& x) {
    ops::linear_backward(runtime_,
                         {.dy = dy,
                          .x = x,
                          .weight = p.weight.value,
                          .dx = branch_,
                          .dweight = p.weight.gradient,
                          .dbias = p.bias.gradient,
                          .options = options_},
                         stream_);
  }

  void add_and_norm(const Layer& p, const Tensor& residual, const SavedNorm& s) {
    ops::layer_norm(runtime_,
                    {branch_, p.weight.value, p.bias.value, s.y, s.mean, s.rstd, residual, s.x, c_.eps},
                    stream_);
  }

  void norm_backward(const Layer& p, const SavedNorm& s, const Tensor& dsum) {
    ops::layer_norm_backward(runtime_,
                             {.dy = branch_,
                              .x = s.x,
                              .weight = p.weight.value,
                              .mean = s.mean,
                              .rstd = s.rstd,
                              .dx = dstream_,
                              .dweight = p.weight.gradient,
                              .dbias = p.bias.gradient,
                              .dsum = dsum},
                             stream_);
  }

  /// Returns the heads of the queries (0), the keys (1) or the values (2) in a matrix.
  [[nodiscard]] Tensor part(const Tensor& matrix, int index) const {
    return as_heads(slice(matrix, 1, index * c_.width, c_.width), batch_.sequences, c_.head_size);
  }

  [[nodiscard]] Tensor inputs() const { return slice(tokens_, 0, 0, batch_.tokens()); }
  Tensor rows_of(std::int64_t width) { return arena_.zeros(DType::bf16, {batch_.tokens(), width}); }
  Tensor per_token() { return arena_.zeros(DType::f32, {batch_.tokens()}); }
  SavedNorm new_norm() { return {rows_of(c_.width), rows_of(c_.width), per_token(), per_token()}; }

  kiln::Runtime& runtime_;
  kiln::StreamRef stream_;
  Config c_;
  BatchShape batch_;
  ops::ProductOptions options_;
  bool is_repeatable_;

  Arena arena_{runtime_, stream_};
  std::vector<SavedBlock> saved_;
  SavedNorm last_norm_ = new_norm();
  Tensor tokens_ = arena_.zeros(DType::i64, {batch_.tokens() + 1});
  Tensor positions_;
  Tensor branch_ = rows_of(c_.width);
  Tensor dstream_ = rows_of(c_.width);  // The forward pass borrows it for the positions' rows.
  Tensor dqkv_ = rows_of(3 * c_.width);
  Tensor logits_ = rows_of(parameters.tokens.value.shape()[0]);  // Their gradient overwrites them.
  Tensor losses_ = per_token();
  Tensor loss_ = arena_.zeros(DType::f32, {1});
};

}  // namespace example
