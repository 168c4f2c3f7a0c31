// The two language models among the examples, with random weights.
#include <cmath>
#include <random>
#include <stdexcept>

#include "bench.hpp"
#include "core/format.hpp"
#include "generate/decoder.hpp"
#include "train/gpt2.hpp"

namespace kiln::bench {
namespace {

struct LlamaShape {
  std::string_view name;
  int width;
  int hidden;
  int layers;
  int head_size;
  bool ties_embedding;
};

example::Config config_of(const LlamaShape& shape) {
  return example::Config({{"model_type", "llama"},
                          {"vocab_size", 128256},
                          {"hidden_size", shape.width},
                          {"intermediate_size", shape.hidden},
                          {"num_hidden_layers", shape.layers},
                          {"num_attention_heads", 32},
                          {"num_key_value_heads", 8},
                          {"head_dim", shape.head_size},
                          {"tie_word_embeddings", shape.ties_embedding}});
}

/// Fills a dense tensor of bf16 from some noise, which repeats.
void fill_weight(Bench& bench, const std::vector<BFloat16>& noise, const Tensor& weight) {
  const std::size_t bytes = weight.size() * sizeof(BFloat16);
  const std::size_t filled = std::min(bytes, noise.size() * sizeof(BFloat16));
  copy(bench.runtime(), weight.data(), noise.data(), filled, bench.stream());
  bench.stream().synchronize();
  repeat(bench.runtime(), static_cast<unsigned char*>(weight.data()), filled, bytes);
}

/// Times greedy steps after a prompt. The floor counts the weights that a step reads, and the cache at the
/// length that it has halfway through.
void measure_decoding(Bench& bench, const LlamaShape& shape, int prompt) {
  const std::string name = formatted("decoding {} after {} tokens", shape.name, prompt);
  if (!bench.wants("model", name)) {
    return;
  }

  std::vector<BFloat16> noise(1'000'003);
  std::ranges::generate(noise,
                        [random = std::mt19937(1), normal = std::normal_distribution(0.F, 0.02F)]() mutable {
                          return BFloat16(normal(random));
                        });

  const example::Config config = config_of(shape);
  std::int64_t elements = config.ties_embedding ? 0 : -config.vocabulary * config.width;
  example::Decoder decoder(bench.runtime(), bench.stream(), config, prompt + Bench::timed_calls,
                           [&](const std::string& /*name*/, const Tensor& weight) {
                             fill_weight(bench, noise, weight);
                             elements += weight.size();
                           });
  elements += 2 * config.layers * config.key_heads * config.head_size * (prompt + Bench::timed_calls / 2);

  decoder.read(std::vector(prompt, 1));
  const Graph graph(bench.runtime(), bench.stream(), [&] { decoder.step({.temperature = 0}); });
  const double us = bench.device_time([&](int) { graph.launch(bench.stream()); });
  if (std::ranges::min(decoder.tokens(prompt, Bench::timed_calls)) < 0) {
    throw std::runtime_error(name + " gave logits that are not finite");
  }
  bench.report("model", name, us, bench.floor_for(2 * static_cast<double>(elements)), {{"op", "decode"}});
}

/// Times whole steps by the host's clock, on one batch, which the model must learn.
void measure_training(Bench& bench, example::BatchShape batch) {
  const std::string name = formatted("training GPT-2 124M on {}x{} tokens", batch.sequences, batch.length);
  if (!bench.wants("model", name)) {
    return;
  }

  const example::Config config(
      {{"vocab_size", 50257}, {"n_embd", 768}, {"n_layer", 12}, {"n_head", 12}, {"n_positions", 1024}});
  example::Gpt2 model(bench.runtime(), bench.stream(), config, batch, false);
  model.parameters.initialise(0);
  std::vector<std::int64_t> tokens(batch.tokens() + 1);
  std::ranges::generate(tokens,
                        [&, random = std::mt19937(1)]() mutable { return random() % config.vocabulary; });
  model.load_batch(tokens);
  model.find_gradients();
  const float first_loss = model.loss();

  const Graph graph(bench.runtime(), bench.stream(), [&] { model.find_gradients(); });
  const double us = bench.host_time(
      [&] {
        graph.launch(bench.stream());
        model.parameters.update(3e-4F);
      },
      true);
  if (!std::isless(model.loss(), first_loss / 2)) {
    throw std::runtime_error(name + " has not learnt its batch");
  }
  bench.report("model", name, us, 0, {{"op", "train"}, {"batch", batch.sequences}, {"length", batch.length}});
}

}  // namespace

void bench_models(Bench& bench) {
  for (const LlamaShape& shape : {LlamaShape{"Llama-3.2-1B", 2048, 8192, 16, 64, true},
                                  LlamaShape{"Llama-3-8B", 4096, 14336, 32, 128, false}}) {
    for (const int prompt : {32, 1024}) {
      measure_decoding(bench, shape, prompt);
    }
  }
  measure_training(bench, {16, 1024});
}

}  // namespace kiln::bench
