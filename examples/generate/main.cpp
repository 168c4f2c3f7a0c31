// Continues a text with a GPT-2 or Llama checkpoint from a folder. docs/models.md is the guide.
#include <chrono>
#include <exception>
#include <iostream>
#include <iterator>
#include <optional>
#include <random>

#include <CLI/CLI.hpp>

#include "common/tokenizer.hpp"
#include "generate/decoder.hpp"

namespace {

using example::json;

struct Options {
  std::filesystem::path folder;
  std::optional<std::string> prompt;
  std::int64_t tokens = 128;
  kiln::ops::SampleArgs sampling = {.temperature = 0, .seed = std::random_device()()};
  std::string python = "python3";
  std::filesystem::path logits;
  bool is_eager = false;
};

/// Returns the tokens that end a text.
std::vector<int> stop_tokens(const std::filesystem::path& folder) {
  std::vector<int> stops;
  for (const auto& file : {folder / "config.json", folder / "generation_config.json"}) {
    // Looping over a number gives that number.
    for (const json& token : exists(file) ? example::read_json(file)["eos_token_id"] : json()) {
      stops.push_back(token);
    }
  }
  return stops;
}

void check_prompt(const std::vector<int>& prompt, const example::Config& config) {
  if (prompt.empty() || std::ssize(prompt) > config.positions) {
    throw std::runtime_error("the prompt has " + std::to_string(prompt.size()) +
                             " tokens, but this model needs from 1 to " + std::to_string(config.positions));
  }
  if (std::ranges::max(prompt) >= config.vocabulary) {
    throw std::runtime_error("tokenizer.json has more tokens than config.json");
  }
}

void generate(const Options& options) {
  const example::Config config(example::read_json(options.folder / "config.json"));
  const kiln::Safetensors checkpoint(options.folder);
  const example::Tokenizer tokenizer(options.python, options.folder / "tokenizer.json");
  const std::vector<int> stops = stop_tokens(options.folder);
  const std::vector<int> prompt = tokenizer.encode(
      options.prompt ? *options.prompt : std::string(std::istreambuf_iterator(std::cin), {}));
  check_prompt(prompt, config);

  kiln::Runtime runtime;
  const kiln::Stream stream(runtime);
  const std::int64_t capacity = std::min(std::ssize(prompt) + options.tokens, config.positions);
  example::Decoder decoder(runtime, stream, config, capacity,
                           [&](const std::string& name, const kiln::Tensor& to) {
                             example::load(runtime, checkpoint, name, to, stream);
                           });
  decoder.read(prompt);
  std::cout << tokenizer.decode(prompt) << std::flush;

  const auto step = [&] { decoder.step(options.sampling); };
  const auto graph = options.is_eager ? std::nullopt : std::optional<kiln::Graph>({runtime, stream, step});
  const auto start = std::chrono::steady_clock::now();
  std::int64_t length = std::ssize(prompt);
  for (bool has_stopped = false; length < capacity && !has_stopped;) {
    // The GPU would idle if the host waited for each token.
    const std::int64_t count = std::min<std::int64_t>(16, capacity - length);
    for (int i = 0; i < count; ++i) {
      graph ? graph->launch(stream) : step();
    }
    std::vector<int> tokens = decoder.tokens(length, count);
    length += count;

    tokens.erase(std::ranges::find_first_of(tokens, stops), tokens.end());
    if (std::ranges::count(tokens, -1) > 0) {
      throw std::runtime_error("the model's logits are not finite");
    }
    has_stopped = std::ssize(tokens) < count;
    std::cout << tokenizer.decode(tokens) << std::flush;
  }

  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  std::cout << '\n';
  std::cerr << std::lround(static_cast<double>(length - std::ssize(prompt)) / seconds.count())
            << " tokens/s\n";
  if (!options.logits.empty()) {
    kiln::save_safetensors(runtime, options.logits, {{"logits", decoder.logits()}},
                           {{"tokens", json(decoder.tokens(0, length)).dump()}}, stream);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  Options options;
  CLI::App app("Continues a text with a GPT-2 or Llama checkpoint.");
  app.option_defaults()->always_capture_default();
  app.add_option("folder", options.folder, "Has config.json, tokenizer.json and the weights as safetensors")
      ->required();
  app.add_option("prompt", options.prompt, "The text to continue. By default it is read from standard input");
  app.add_option("--tokens", options.tokens, "The most tokens to add")->check(CLI::Range(0, 1 << 24));
  app.add_option("--temperature", options.sampling.temperature, "0 always takes the likeliest token");
  app.add_option("--top-k", options.sampling.top_k, "Draw only from so many of the likeliest tokens");
  app.add_option("--top-p", options.sampling.top_p,
                 "Draw only from the likeliest that have this probability");
  app.add_option("--seed", options.sampling.seed, "Makes the draws repeat")->default_str("random");
  app.add_option("--python", options.python, "A Python that has the package tokenizers");
  app.add_option(
      "--save-logits", options.logits,
      "A safetensors file for the last logits and all tokens, with any that were drawn past the end");
  app.add_flag("--eager", options.is_eager, "Launch each kernel by itself, and not in a graph");
  CLI11_PARSE(app, argc, argv);

  generate(options);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "generate: " << error.what() << '\n';
  return 1;
}
