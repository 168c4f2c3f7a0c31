// The shape of a language model, as the config.json of a Hugging Face checkpoint gives it.
#pragma once

#include <cmath>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <numbers>
#include <stdexcept>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

namespace example {

using nlohmann::json;

inline json read_json(const std::filesystem::path& path) {
  std::ifstream file(path);
  if (!file) {
    throw std::runtime_error("cannot open " + path.string());
  }
  json content = json::parse(file, nullptr, false);
  if (!content.is_object()) {
    throw std::runtime_error(path.string() + " is not a JSON object");
  }
  return content;
}

struct Config {
  bool is_llama;
  std::int64_t vocabulary;
  std::int64_t width;
  std::int64_t hidden;  ///< the width within each MLP
  std::int64_t layers;
  std::int64_t heads;
  std::int64_t key_heads;
  std::int64_t head_size;
  std::int64_t positions;
  float eps;
  bool ties_embedding;          ///< whether the last layer's weight is the table of tokens
  std::vector<float> rotation;  ///< Llama's angle for one step of position, for each pair of features

  /// Refuses every setting that would need other arithmetic.
  explicit Config(json given) {
    std::erase_if(given.get_ref<json::object_t&>(), [](const auto& it) { return it.second.is_null(); });
    is_llama = given.value("model_type", "") == "llama";
    if (is_llama) {
      read_llama(given);
    } else {
      read_gpt2(given);
    }
    vocabulary = count(given, "vocab_size");
    ties_embedding = given.value("tie_word_embeddings", !is_llama);
  }

 private:
  static std::int64_t count(const json& given, const std::string& key, std::int64_t fallback = 0) {
    const json value = given.value(key, json(fallback));
    if (!value.is_number_integer() || value < 1 || value > 1 << 24) {
      throw std::runtime_error("config.json needs a count from 1 to 2^24 as " + key);
    }
    return value;
  }

  static void require(const json& given, const json& supported) {
    for (const auto& [key, value] : supported.items()) {
      if (given.value(key, value) != value) {
        throw std::runtime_error("config.json has " + given[key].dump() + " as " + key +
                                 ", which is not supported");
      }
    }
  }

  void read_gpt2(const json& given) {
    require(given, {{"model_type", "gpt2"},
                    {"activation_function", "gelu_new"},
                    {"scale_attn_weights", true},
                    {"scale_attn_by_inverse_layer_idx", false}});
    width = count(given, "n_embd");
    hidden = count(given, "n_inner", 4 * width);
    layers = count(given, "n_layer");
    key_heads = heads = count(given, "n_head");
    head_size = width / heads;
    positions = count(given, "n_positions");
    eps = given.value("layer_norm_epsilon", 1e-5F);
    if (head_size * heads != width) {
      throw std::runtime_error("config.json has an n_embd that is no multiple of n_head");
    }
  }

  void read_llama(const json& given) {
    require(given, {{"hidden_act", "silu"}, {"attention_bias", false}, {"mlp_bias", false}});
    width = count(given, "hidden_size");
    hidden = count(given, "intermediate_size");
    layers = count(given, "num_hidden_layers");
    heads = count(given, "num_attention_heads");
    key_heads = count(given, "num_key_value_heads", heads);
    head_size = count(given, "head_dim", width / heads);
    positions = count(given, "max_position_embeddings", 2048);
    eps = given.value("rms_norm_eps", 1e-6F);

    const json rope = given.value("rope_parameters", given.value("rope_scaling", json::object()));
    const double base = rope.value("rope_theta", given.value("rope_theta", 10000.0));
    for (std::int64_t feature = 0; feature < head_size; feature += 2) {
      const double angle = std::pow(base, -static_cast<double>(feature) / static_cast<double>(head_size));
      rotation.push_back(static_cast<float>(angle * slowdown(rope, angle)));
    }
  }

  /// Returns the factor by which a model for longer texts slows a rotation down.
  static double slowdown(const json& rope, double angle) {
    const std::string kind = rope.value("rope_type", rope.value("type", "default"));
    if (kind == "default" || kind == "linear") {
      return kind == "linear" ? 1 / rope.at("factor").get<double>() : 1;
    }
    require({{"rope_type", kind}}, {{"rope_type", "llama3"}});

    // Llama 3 slows down the features that turn only a few times within its original context.
    const double turns =
        rope.at("original_max_position_embeddings").get<double>() * angle / (2 * std::numbers::pi);
    const double few = rope.at("low_freq_factor");
    const double many = rope.at("high_freq_factor");
    return std::lerp(1 / rope.at("factor").get<double>(), 1.0,
                     std::clamp((turns - few) / (many - few), 0.0, 1.0));
  }
};

}  // namespace example
