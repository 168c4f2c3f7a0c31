// Trains GPT-2 on a text, on one GPU or several. docs/models.md is the guide.
#include <chrono>
#include <cmath>
#include <cstdio>
#include <deque>
#include <exception>
#include <fstream>
#include <optional>

#include <CLI/CLI.hpp>

#include "common/tokenizer.hpp"
#include "train/gpt2.hpp"
#include "train/nccl.hpp"

namespace {

namespace fs = std::filesystem;

struct Options {
  fs::path model;
  fs::path data;
  fs::path out;
  bool is_from_scratch = false;
  example::BatchShape batch = {16, 1024};
  int steps = 1000;
  int stop_after = 1 << 30;
  int warmup = 100;
  int save_every = 500;
  double learning_rate = 6e-4;
  unsigned seed = 0;
  std::vector<int> gpus;
  std::string python = "python3";
  bool is_repeatable = false;
  bool is_eager = false;
};

/// Reads a text, or a `.bin` file of 16-bit tokens.
std::vector<int> read_tokens(const Options& options) {
  std::ifstream file(options.data, std::ios::binary);
  if (options.data.extension() == ".bin") {
    std::vector<std::uint16_t> tokens(fs::file_size(options.data) / 2);
    if (!file.read(reinterpret_cast<char*>(tokens.data()), 2 * std::ssize(tokens)) || file.peek() != EOF) {
      throw std::runtime_error("cannot read " + options.data.string() + " as 16-bit tokens");
    }
    return {tokens.begin(), tokens.end()};
  }

  // The tokenizer needs many times a text's memory, so it gets whole lines of about a megabyte at a time.
  const example::Tokenizer tokenizer(options.python, options.model / "tokenizer.json");
  std::vector<int> tokens;
  for (std::string part(1 << 20, ' '); file.read(part.data(), 1 << 20).gcount() > 0; part.resize(1 << 20)) {
    part.resize(file.gcount());
    if (std::string rest; std::getline(file, rest)) {
      part += file.eof() ? rest : rest + '\n';
    }
    std::ranges::copy(tokenizer.encode(part), std::back_inserter(tokens));
  }
  return tokens;
}

/// Rises in a line, and then falls along a cosine to a tenth.
float learning_rate_at(int step, const Options& options) {
  const double progress =
      static_cast<double>(step - options.warmup) / std::max(options.steps - options.warmup, 1);
  const double share = step < options.warmup ? (step + 1.0) / options.warmup
                                             : 0.55 + 0.45 * std::cos(std::numbers::pi * progress);
  return static_cast<float>(options.learning_rate * share);
}

/// The model on one GPU.
struct Replica {
  Replica(kiln::Runtime& runtime, int device, const example::Config& config, const Options& options)
      : stream(runtime, device), model(runtime, stream, config, options.batch, options.is_repeatable) {}

  kiln::Stream stream;
  example::Gpt2 model;
  std::optional<kiln::Graph> graph;
};

class Trainer {
 public:
  Trainer(const Options& options, const example::Config& config, std::vector<int> tokens)
      : options_(options), tokens_(std::move(tokens)) {
    if (std::ssize(tokens_) <= options.batch.tokens() || std::ranges::max(tokens_) >= config.vocabulary) {
      throw std::runtime_error(
          "the data needs more tokens than a batch has, and none beyond the model's vocabulary");
    }
    for (const int device : options.gpus.empty() ? std::vector{0} : options.gpus) {
      start(replicas_.emplace_back(runtime_, device, config, options).model.parameters);
    }
    if (!options.gpus.empty()) {
      nccl_.emplace(options.gpus);
    }
  }

  void run() {
    for (const int last = std::min(options_.steps, options_.stop_after); step_ < last;) {
      const auto begin = std::chrono::steady_clock::now();
      const double loss = take_step();
      const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - begin;
      std::printf("step %d/%d: loss %.6f, %.1f ms, %.0f tokens/s\n", step_, options_.steps, loss,
                  seconds.count() * 1e3,
                  static_cast<double>(options_.batch.tokens() * std::ssize(replicas_)) / seconds.count());
      std::fflush(stdout);

      require_finite(loss);
      if (step_ % options_.save_every == 0 || step_ == last) {
        save();
      }
    }
  }

 private:
  static void require_finite(double loss) {
    if (!std::isfinite(loss)) {
      throw std::runtime_error("the loss is not finite. The last checkpoint is left as it was");
    }
  }

  void save() {
    // A step's loss is from before its update, so the new weights have not been tried yet.
    example::Gpt2& model = replicas_[0].model;
    model.find_gradients();
    require_finite(model.loss());
    model.parameters.save(
        checkpoint_,
        {{"format", "pt"}, {"step", std::to_string(step_)}, {"next_token", std::to_string(next_token_)}});
  }

  /// Resumes from the output folder if that has a checkpoint.
  void start(example::Parameters& parameters) {
    if (fs::exists(checkpoint_)) {
      const kiln::Safetensors saved(checkpoint_);
      if (!saved.metadata().contains("next_token")) {
        throw std::runtime_error(checkpoint_.string() +
                                 " was not saved by this program. Choose another output folder");
      }
      parameters.load(saved, true);
      step_ = std::stoi(saved.metadata().at("step"));
      next_token_ = std::stoll(saved.metadata().at("next_token"));
    } else if (options_.is_from_scratch) {
      parameters.initialise(options_.seed);
    } else {
      parameters.load(kiln::Safetensors(options_.model), false);
    }
  }

  /// Batches follow each other through the data, which starts again at its end.
  std::vector<std::int64_t> next_batch() {
    const std::int64_t count = options_.batch.tokens();
    const std::int64_t first = next_token_ + count < std::ssize(tokens_) ? next_token_ : 0;
    next_token_ = first + count;
    return {tokens_.begin() + first, tokens_.begin() + next_token_ + 1};
  }

  /// Returns the mean loss before the update.
  double take_step() {
    std::vector<std::pair<kiln::Tensor, kiln::StreamRef>> gradients;
    for (Replica& it : replicas_) {
      it.model.load_batch(next_batch());
      gradients.emplace_back(it.model.parameters.gradients(), it.stream);

      // The first step runs by itself, because matmuls cannot be tuned in a capture.
      it.graph ? it.graph->launch(it.stream) : it.model.find_gradients();
      if (!it.graph && !options_.is_eager) {
        it.graph.emplace(runtime_, it.stream, [&] { it.model.find_gradients(); });
      }
    }
    if (nccl_) {
      nccl_->average(gradients);
    }
    for (Replica& it : replicas_) {
      it.model.parameters.update(learning_rate_at(step_, options_));
    }
    ++step_;

    double total = 0;
    for (const Replica& it : replicas_) {
      total += it.model.loss();
    }
    return total / static_cast<double>(replicas_.size());
  }

  const Options& options_;
  std::vector<int> tokens_;
  fs::path checkpoint_ = options_.out / "model.safetensors";
  kiln::Runtime runtime_;
  std::deque<Replica> replicas_;
  std::optional<example::Nccl> nccl_;
  int step_ = 0;
  std::int64_t next_token_ = 0;
};

/// Copies the files that `generate` and transformers need beside the weights.
void prepare_output_folder(const Options& options) {
  const auto refuse = [](const fs::path& file) {
    throw std::runtime_error(file.string() + " belongs to another model. Choose another output folder");
  };
  if (const fs::path index = options.out / "model.safetensors.index.json"; fs::exists(index)) {
    refuse(index);
  }

  fs::create_directories(options.out);
  for (const char* const name : {"config.json", "tokenizer.json"}) {
    if (!fs::exists(options.model / name)) {
      continue;
    }
    fs::copy_file(options.model / name, options.out / name, fs::copy_options::skip_existing);
    if (example::read_json(options.model / name) != example::read_json(options.out / name)) {
      refuse(options.out / name);
    }
  }
}

void train(const Options& options) {
  const example::Config config(example::read_json(options.model / "config.json"));
  if (config.is_llama || !config.ties_embedding || options.batch.length > config.positions) {
    throw std::runtime_error(
        "the model must be a GPT-2 with tied embeddings, and with positions for --length");
  }
  Trainer trainer(options, config, read_tokens(options));
  prepare_output_folder(options);
  trainer.run();
}

}  // namespace

int main(int argc, char** argv) try {
  Options options;
  const CLI::Range count(1, 1 << 30);
  CLI::App app("Trains GPT-2 in bf16, with master weights.");
  app.option_defaults()->always_capture_default();
  app.add_option("model", options.model,
                 "A folder with config.json, tokenizer.json and the weights to start from")
      ->required();
  app.add_option("data", options.data, "A text, or a .bin file of 16-bit tokens")
      ->required()
      ->check(CLI::ExistingFile);
  app.add_option("out", options.out, "The folder to save to. If it has a checkpoint, training resumes")
      ->required();
  app.add_flag("--from-scratch", options.is_from_scratch, "Start from random weights");
  app.add_option("--batch", options.batch.sequences, "Sequences for each GPU in a step")->check(count);
  app.add_option("--length", options.batch.length, "Tokens in a sequence")->check(count);
  app.add_option("--steps", options.steps, "Steps of the whole schedule")->check(count);
  app.add_option("--stop-after", options.stop_after, "Save and stop after this step")
      ->check(count)
      ->default_str("");
  app.add_option("--warmup", options.warmup, "Steps in which the learning rate rises")
      ->check(CLI::Range(0, 1 << 30));
  app.add_option("--save-every", options.save_every, "Steps between two checkpoints")->check(count);
  app.add_option("--learning-rate", options.learning_rate, "Its highest value");
  app.add_option("--seed", options.seed, "For random weights");
  app.add_option("--gpus", options.gpus, "GPUs whose gradients NCCL averages, such as 0,1")
      ->delimiter(',')
      ->default_str("");
  app.add_option("--python", options.python, "A Python that has the package tokenizers");
  app.add_flag("--repeatable", options.is_repeatable,
               "Give the same bits in every run, a little more slowly");
  app.add_flag("--eager", options.is_eager, "Launch each kernel by itself, and not in a graph");
  CLI11_PARSE(app, argc, argv);

  train(options);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "train: %s\n", error.what());
  return 1;
}
