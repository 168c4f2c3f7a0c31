// The weights of GPT-2 or Llama on the GPU, in bf16, and their names in a checkpoint.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include <kiln/ops/decode_linear.hpp>

#include "common/config.hpp"
#include "common/tensors.hpp"

namespace example {

/// A dense layer, with the norm in front of it. A model leaves out the tensors that it does not have.
struct Projection {
  Tensor weight = {};
  Tensor bias = {};
  Tensor gate = {};
  Tensor norm_weight = {};
  Tensor norm_bias = {};
  kiln::ops::Activation activation = kiln::ops::Activation::none;
};

struct Block {
  Projection qkv;
  Projection mix;  ///< follows attention
  Projection up;
  Projection down;
};

/// Fills a tensor with the weight of that name.
using Loader = std::function<void(const std::string& name, const Tensor& to)>;

class Weights {
 public:
  Weights(const Config& config, Arena& arena, Loader loader) : arena_(arena), loader_(std::move(loader)) {
    if (config.is_llama) {
      load_llama(config);
    } else {
      load_gpt2(config);
    }
    head.weight = config.ties_embedding ? tokens : loaded("lm_head.weight", tokens.shape());
  }

  Tensor tokens;
  Tensor positions;  ///< is GPT-2's table of them
  std::vector<Block> blocks;
  Projection head;

 private:
  Tensor loaded(const std::string& name, const kiln::Dims& shape) {
    const Tensor tensor = arena_.zeros(DType::bf16, shape);
    loader_(name, tensor);
    return tensor;
  }

  void load_llama(const Config& c) {
    const std::int64_t queries = c.heads * c.head_size;
    const std::int64_t keys = c.key_heads * c.head_size;
    tokens = loaded("model.embed_tokens.weight", {c.vocabulary, c.width});
    head.norm_weight = loaded("model.norm.weight", {c.width});

    for (int layer = 0; layer < c.layers; ++layer) {
      const auto named = [&](const char* part) {
        return "model.layers." + std::to_string(layer) + part + ".weight";
      };
      const Tensor qkv = arena_.zeros(DType::bf16, {queries + 2 * keys, c.width});
      loader_(named(".self_attn.q_proj"), slice(qkv, 0, 0, queries));
      loader_(named(".self_attn.k_proj"), slice(qkv, 0, queries, keys));
      loader_(named(".self_attn.v_proj"), slice(qkv, 0, queries + keys, keys));
      blocks.push_back({.qkv = {.weight = qkv, .norm_weight = loaded(named(".input_layernorm"), {c.width})},
                        .mix = {loaded(named(".self_attn.o_proj"), {c.width, queries})},
                        .up = {.weight = loaded(named(".mlp.up_proj"), {c.hidden, c.width}),
                               .gate = loaded(named(".mlp.gate_proj"), {c.hidden, c.width}),
                               .norm_weight = loaded(named(".post_attention_layernorm"), {c.width}),
                               .activation = kiln::ops::Activation::silu},
                        .down = {loaded(named(".mlp.down_proj"), {c.width, c.hidden})}});
    }
  }

  void load_gpt2(const Config& c) {
    // GPT-2 stores each weight as [inputs, outputs].
    const auto dense = [&](const std::string& name, std::int64_t outputs, std::int64_t inputs) {
      const Tensor weight = arena_.zeros(DType::bf16, {outputs, inputs});
      loader_(name + ".weight", transposed(weight));
      return Projection{weight, loaded(name + ".bias", {outputs})};
    };
    const auto after_norm = [&](const std::string& name, Projection projection) {
      projection.norm_weight = loaded(name + ".weight", {c.width});
      projection.norm_bias = loaded(name + ".bias", {c.width});
      return projection;
    };

    tokens = loaded("wte.weight", {c.vocabulary, c.width});
    positions = loaded("wpe.weight", {c.positions, c.width});
    head = after_norm("ln_f", {});
    for (int layer = 0; layer < c.layers; ++layer) {
      const std::string name = "h." + std::to_string(layer);
      blocks.push_back({.qkv = after_norm(name + ".ln_1", dense(name + ".attn.c_attn", 3 * c.width, c.width)),
                        .mix = dense(name + ".attn.c_proj", c.width, c.width),
                        .up = after_norm(name + ".ln_2", dense(name + ".mlp.c_fc", c.hidden, c.width)),
                        .down = dense(name + ".mlp.c_proj", c.width, c.hidden)});
      blocks.back().up.activation = kiln::ops::Activation::gelu_tanh;
    }
  }

  Arena& arena_;
  Loader loader_;
};

}  // namespace example
