// The parameters of GPT-2 with their gradients, their master weights and the state of AdamW.
#pragma once

#include <cmath>
#include <map>
#include <random>
#include <string>
#include <vector>

#include <kiln/ops/optim.hpp>

#include "common/config.hpp"
#include "common/tensors.hpp"

namespace example {

/// A parameter in bf16, and its gradient in f32.
struct Parameter {
  Tensor value;
  Tensor gradient;
};

/// A dense layer or a norm.
struct Layer {
  Parameter weight;
  Parameter bias;
};

struct BlockLayers {
  Layer first_norm;
  Layer qkv;
  Layer mix;  ///< follows attention
  Layer second_norm;
  Layer up;
  Layer down;
};

/// All parameters lie in one buffer, with the matrices first. So do their gradients and their state.
class Parameters {
 public:
  Parameters(kiln::Runtime& runtime, kiln::StreamRef stream, const Config& c)
      : runtime_(runtime),
        stream_(stream),
        padded_vocabulary_((c.vocabulary + 127) / 128 * 128),  // The matmuls are faster with whole tiles.
        matrix_count_((padded_vocabulary_ + c.positions + c.layers * (4 * c.width + 2 * c.hidden)) * c.width),
        count_(matrix_count_ + c.layers * (9 * c.width + c.hidden) + 2 * c.width) {
    // The layers that add to the residual stream start smaller, so that its variance does not grow with
    // depth.
    constexpr float spread = 0.02F;
    const float residual_spread = spread / std::sqrt(static_cast<float>(2 * c.layers));

    tokens = add("wte.weight", {padded_vocabulary_, c.width}, 0, spread);
    stored_.back().master = slice(stored_.back().master, 0, 0, c.vocabulary);
    positions = add("wpe.weight", {c.positions, c.width}, 0, spread);
    for (int layer = 0; layer < c.layers; ++layer) {
      const std::string name = "h." + std::to_string(layer);
      blocks.push_back(
          {add_norm(name + ".ln_1", c.width), add_dense(name + ".attn.c_attn", 3 * c.width, c.width, spread),
           add_dense(name + ".attn.c_proj", c.width, c.width, residual_spread),
           add_norm(name + ".ln_2", c.width), add_dense(name + ".mlp.c_fc", c.hidden, c.width, spread),
           add_dense(name + ".mlp.c_proj", c.width, c.hidden, residual_spread)});
    }
    last_norm = add_norm("ln_f", c.width);
  }

  /// Draws new weights, which are the same on every GPU.
  void initialise(unsigned seed) {
    std::mt19937 random(seed);
    std::normal_distribution<float> normal;
    for (const Stored& it : stored_) {
      std::vector<float> values(it.master.size());
      std::ranges::generate(values, [&] { return it.mean + it.spread * normal(random); });
      kiln::copy(runtime_, it.master.data(), values.data(), values.size() * sizeof(float), stream_);
      runtime_.synchronize(stream_);
    }
    kiln::ops::convert(runtime_, {.x = masters_, .y = values_}, stream_);
  }

  /// Loads the weights of a checkpoint, and with `resumes` the optimizer's state too.
  void load(const kiln::Safetensors& checkpoint, bool resumes) {
    for (const Stored& it : stored_) {
      example::load(runtime_, checkpoint, it.name, it.master, stream_);
    }
    kiln::ops::convert(runtime_, {.x = masters_, .y = values_}, stream_);
    for (const auto& [name, tensor] : resumes ? state() : Named()) {
      checkpoint.load(runtime_, name, tensor, stream_);
    }
  }

  /// Weights and state are one file, so that they always belong to the same step.
  void save(const std::filesystem::path& file, const kiln::CheckpointMetadata& metadata) const {
    Named all = state();
    for (const Stored& it : stored_) {
      all.emplace(it.name, it.master);
    }
    kiln::save_safetensors(runtime_, file, {all.begin(), all.end()}, metadata, stream_);
  }

  /// Clips the gradients to a norm of 1, and takes a step of AdamW. Only matrices decay.
  void update(float learning_rate) {
    kiln::ops::adam(runtime_,
                    {.grads = lists_[0],
                     .params = lists_[1],
                     .masters = lists_[2],
                     .m = lists_[3],
                     .v = lists_[4],
                     .step = kiln::ops::Step::counted_in(step_),
                     .lr = learning_rate,
                     .beta2 = 0.95,
                     .weight_decay = decay_,
                     .scaling = {.max_norm = 1},
                     .round_to_nearest = true},
                    stream_);
  }

  [[nodiscard]] const Tensor& gradients() const { return gradients_; }

  Parameter tokens;
  Parameter positions;
  std::vector<BlockLayers> blocks;
  Layer last_norm;

 private:
  using Named = std::map<std::string, Tensor>;

  /// A master weight as a checkpoint has it, and the distribution that it starts from.
  struct Stored {
    std::string name;
    Tensor master;
    float mean;
    float spread;
  };

  Parameter add(const std::string& name, const kiln::Dims& shape, float mean, float spread) {
    std::int64_t& next = shape.rank() == 2 ? next_matrix_ : next_vector_;
    const auto part_of = [&](const Tensor& all) {
      return Tensor(slice(all, 0, next, 0).data(), all.dtype(), shape);
    };
    stored_.push_back({name, part_of(masters_), mean, spread});
    const Parameter parameter{part_of(values_), part_of(gradients_)};
    next += parameter.value.size();
    return parameter;
  }

  Layer add_norm(const std::string& name, std::int64_t width) {
    return {add(name + ".weight", {width}, 1, 0), add(name + ".bias", {width}, 0, 0)};
  }

  /// A checkpoint of GPT-2 has each weight as [inputs, outputs].
  Layer add_dense(const std::string& name, std::int64_t outputs, std::int64_t inputs, float spread) {
    const Parameter weight = add(name + ".weight", {outputs, inputs}, 0, spread);
    stored_.back().master = transposed(stored_.back().master);
    return {weight, add(name + ".bias", {outputs}, 0, 0)};
  }

  [[nodiscard]] Named state() const {
    return {{"optimizer.m", m_}, {"optimizer.v", v_}, {"optimizer.step", step_}};
  }

  /// Lists the matrices of a buffer as one tensor, and the rest as another.
  [[nodiscard]] kiln::ops::TensorList in_two(const Tensor& all) const {
    const std::vector parts = {slice(all, 0, 0, matrix_count_),
                               slice(all, 0, matrix_count_, count_ - matrix_count_)};
    return {runtime_, parts, stream_};
  }

  kiln::Runtime& runtime_;
  kiln::StreamRef stream_;
  std::int64_t padded_vocabulary_;
  std::int64_t matrix_count_;
  std::int64_t count_;
  std::int64_t next_matrix_ = 0;
  std::int64_t next_vector_ = matrix_count_;
  std::vector<Stored> stored_;

  Arena arena_{runtime_, stream_};
  Tensor gradients_ = arena_.zeros(DType::f32, {count_});
  Tensor values_ = arena_.zeros(DType::bf16, {count_});
  Tensor masters_ = arena_.zeros(DType::f32, {count_});
  Tensor m_ = arena_.zeros(DType::f32, {count_});
  Tensor v_ = arena_.zeros(DType::f32, {count_});
  Tensor step_ = arena_.zeros(DType::i32, {1});
  Tensor decay_ = arena_.holding<float>({0.1F, 0}, {2});
  std::vector<kiln::ops::TensorList> lists_ = {in_two(gradients_), in_two(values_), in_two(masters_),
                                               in_two(m_), in_two(v_)};
};

}  // namespace example
