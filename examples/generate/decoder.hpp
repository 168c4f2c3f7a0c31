// Runs GPT-2 or Llama on one text, with a cache of keys and values.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include <kiln/ops/attention.hpp>
#include <kiln/ops/embedding.hpp>
#include <kiln/ops/norm.hpp>
#include <kiln/ops/rope.hpp>
#include <kiln/ops/sample.hpp>

#include "generate/weights.hpp"
#include "generate_kernels.hpp"

namespace example {

namespace ops = kiln::ops;

class Decoder {
 public:
  /// The text can have `capacity` tokens.
  Decoder(kiln::Runtime& runtime, kiln::StreamRef stream, Config config, std::int64_t capacity, Loader loader)
      : runtime_(runtime),
        stream_(stream),
        c_(std::move(config)),
        capacity_(capacity),
        weights_(c_, arena_, std::move(loader)) {
    if (c_.is_llama) {
      cos_ = rotary_table([](double angle) { return std::cos(angle); });
      sin_ = rotary_table([](double angle) { return std::sin(angle); });
    }
  }

  /// Starts a text with these tokens, and finds the logits of the next.
  void read(std::span<const int> prompt) {
    const auto length = static_cast<int>(prompt.size());
    std::vector<int> positions(prompt.size());
    std::iota(positions.begin(), positions.end(), 0);
    kiln::copy(runtime_, text_.data(), prompt.data(), prompt.size_bytes(), stream_);
    kiln::copy(runtime_, length_.data(), &length, sizeof length, stream_);
    const Tensor all_positions = slice(positions_, 0, 0, length);
    kiln::copy(runtime_, all_positions.data(), positions.data(), prompt.size_bytes(), stream_);

    for (std::int64_t first = 0; first < length; first += chunk_) {
      const std::int64_t count = std::min(chunk_, length - first);
      forward(slice(text_, 0, first, count), slice(all_positions, 0, first, count), first + count);
    }
    runtime_.synchronize(stream_);
  }

  /// Draws the next token with the settings of `sampling`, and finds the logits of the one after it. This can
  /// be captured as a graph.
  void step(ops::SampleArgs sampling) {
    sampling.logits = logits_;
    sampling.tokens = token_;
    sampling.random_state = random_state_;
    ops::sample(runtime_, sampling, stream_);

    const Tensor position = slice(positions_, 0, 0, 1);
    advance_.launch({.stream = stream_}, token_.data(), text_.data(), position.data(), length_.data(),
                    random_state_.data());
    forward(token_, position, 0);
  }

  /// Waits for the steps so far, and returns some tokens of the text.
  [[nodiscard]] std::vector<int> tokens(std::int64_t first, std::int64_t count) const {
    std::vector<int> host(count);
    kiln::copy(runtime_, host.data(), slice(text_, 0, first, count).data(), count * sizeof(int), stream_);
    runtime_.synchronize(stream_);
    return host;
  }

  [[nodiscard]] const Tensor& logits() const { return logits_; }

 private:
  /// `length` is that of the text up to these tokens' end, or 0 if only the GPU knows it.
  void forward(const Tensor& tokens, const Tensor& positions, std::int64_t length) {
    const std::int64_t count = tokens.size();
    const auto rows = [&](const Tensor& buffer) { return slice(buffer, 0, 0, count); };
    const Tensor x = rows(x_);
    ops::embedding(runtime_, {.ids = tokens, .table = weights_.tokens, .y = rows(spare_)}, stream_);
    if (c_.is_llama) {
      ops::convert(runtime_, {.x = rows(spare_), .y = x}, stream_);
    } else {
      ops::embedding(runtime_, {.ids = positions, .table = weights_.positions, .y = rows(attended_)},
                     stream_);
      ops::add(runtime_, {.a = rows(spare_), .b = rows(attended_), .y = x}, stream_);
    }

    for (std::int64_t layer = 0; layer < c_.layers; ++layer) {
      const Block& block = weights_.blocks[layer];
      project(block.qkv, x, rows(qkv_));
      attend(layer, {positions.data(), DType::i32, {1, count}}, length);
      project(block.mix, rows(attended_), x, x);
      project(block.up, x, rows(hidden_));
      project(block.down, rows(hidden_), x, x);
    }
    project(weights_.head, slice(x, 0, count - 1, 1), logits_);
  }

  void attend(std::int64_t layer, const Tensor& positions, std::int64_t length) {
    const Tensor heads = as_heads(slice(qkv_, 0, 0, positions.size()), 1, c_.head_size);
    const Tensor q = slice(heads, 1, 0, c_.heads);
    const Tensor o = as_heads(slice(attended_, 0, 0, positions.size()), 1, c_.head_size);
    const Tensor k = slice(cache_, 0, 2 * layer, 1);
    const Tensor v = slice(cache_, 0, 2 * layer + 1, 1);
    ops::rope_and_cache(runtime_,
                        {.k = slice(heads, 1, c_.heads, c_.key_heads),
                         .v = slice(heads, 1, c_.heads + c_.key_heads, c_.key_heads),
                         .position_ids = positions,
                         .k_cache = k,
                         .v_cache = v,
                         .q = c_.is_llama ? q : Tensor(),
                         .rotated_q = c_.is_llama ? q : Tensor(),
                         .cos = cos_,
                         .sin = sin_},
                        stream_);
    if (length == 0) {
      ops::attention_decode(runtime_, {.q = q, .k = k, .v = v, .lengths = length_, .o = o}, stream_);
    } else {
      ops::attention(runtime_,
                     {.q = q,
                      .k = slice(k, 2, 0, length),
                      .v = slice(v, 2, 0, length),
                      .o = o,
                      .options = {.causal = true}},
                     stream_);
    }
  }

  /// One token takes one kernel. Several take a matmul, with the other steps around it.
  void project(const Projection& p, Tensor x, const Tensor& y, const Tensor& residual = {}) {
    const std::int64_t count = x.shape()[0];
    const ops::InputNorm norm = c_.is_llama ? ops::InputNorm::rms : ops::InputNorm::layer;
    if (count == 1) {
      ops::decode_linear(
          runtime_,
          {x, p.weight, p.bias, p.gate, residual, y, p.activation,
           p.norm_weight.has_value() ? norm : ops::InputNorm::none, p.norm_weight, p.norm_bias, c_.eps, true},
          stream_);
      return;
    }

    const Tensor spare = slice(spare_, 0, 0, count);
    if (p.norm_bias.has_value()) {
      ops::layer_norm(runtime_,
                      {.x = x, .weight = p.norm_weight, .bias = p.norm_bias, .y = spare, .eps = c_.eps},
                      stream_);
    } else if (p.norm_weight.has_value()) {
      ops::rms_norm(runtime_, {.x = x, .weight = p.norm_weight, .y = spare, .eps = c_.eps}, stream_);
    }
    x = p.norm_weight.has_value() ? spare : x;

    if (p.gate.has_value()) {
      const Tensor gate = slice(gate_, 0, 0, count);
      ops::linear(runtime_, {.x = x, .weight = p.gate, .y = gate}, stream_);
      ops::linear(runtime_, {.x = x, .weight = p.weight, .y = y}, stream_);
      ops::swiglu(runtime_, {.gate = gate, .up = y, .y = y}, stream_);
    } else if (residual.has_value()) {
      ops::linear(runtime_, {.x = x, .weight = p.weight, .bias = p.bias, .y = spare}, stream_);
      ops::add(runtime_, {.a = residual, .b = spare, .y = y}, stream_);
    } else {
      ops::linear(runtime_, {.x = x, .weight = p.weight, .bias = p.bias, .y = y, .activation = p.activation},
                  stream_);
    }
  }

  Tensor rotary_table(double (*function)(double)) {
    std::vector<float> values;
    for (int position = 0; position < capacity_; ++position) {
      for (std::int64_t feature = 0; feature < c_.head_size; ++feature) {
        const double step = c_.rotation[feature % c_.rotation.size()];
        values.push_back(static_cast<float>(function(position * step)));
      }
    }
    return arena_.holding(values, {capacity_, c_.head_size});
  }

  kiln::Runtime& runtime_;
  kiln::StreamRef stream_;
  Config c_;
  std::int64_t capacity_;
  std::int64_t chunk_ =
      std::min<std::int64_t>(capacity_, 2048);  // A prompt is read so many tokens at a time.
  Arena arena_{runtime_, stream_};
  Weights weights_;
  kiln::Kernel<void(void*, void*, void*, void*, void*)> advance_ =
      runtime_.program(kiln::Source::embedded(generate_kernels(), "advance.cu"))
          .kernel<void(void*, void*, void*, void*, void*)>("advance<int>");

  Tensor cos_;
  Tensor sin_;
  Tensor cache_ = arena_.zeros(DType::bf16, {2 * c_.layers, c_.key_heads, capacity_, c_.head_size});
  Tensor text_ = arena_.zeros(DType::i32, {capacity_});
  Tensor positions_ = arena_.zeros(DType::i32, {capacity_});
  Tensor length_ = arena_.zeros(DType::i32, {1});
  Tensor token_ = arena_.zeros(DType::i32, {1});
  Tensor random_state_ = arena_.zeros(DType::i64, {2});

  // The residual stream is f32. Some of its features grow so large that bf16 would lose what a layer adds.
  Tensor x_ = arena_.zeros(DType::f32, {chunk_, c_.width});
  Tensor spare_ = arena_.zeros(DType::bf16, {chunk_, c_.width});
  Tensor qkv_ = arena_.zeros(DType::bf16, {chunk_, (c_.heads + 2 * c_.key_heads) * c_.head_size});
  Tensor attended_ = arena_.zeros(DType::bf16, {chunk_, c_.heads * c_.head_size});
  Tensor gate_ = arena_.zeros(DType::bf16, {chunk_, c_.hidden});
  Tensor hidden_ = arena_.zeros(DType::bf16, {chunk_, c_.hidden});
  Tensor logits_ = arena_.zeros(DType::f32, {1, c_.vocabulary});
};

}  // namespace example
