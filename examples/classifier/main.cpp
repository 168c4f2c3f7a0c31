// Trains a classifier on kiln alone, and prints each step's loss. Usage: classifier [eager|graph] [STEPS]
#include <cstdio>
#include <exception>
#include <optional>
#include <string>

#include "classifier.hpp"

int main(int argc, char** argv) try {
  const std::string mode = argc > 1 ? argv[1] : "eager";
  const int steps = argc > 2 ? std::stoi(argv[2]) : 60;
  if ((mode != "eager" && mode != "graph") || steps < 1 || argc > 3) {
    std::fputs("Usage: classifier [eager|graph] [STEPS]\n", stderr);
    return 2;
  }

  kiln::Runtime runtime;
  const kiln::Stream stream(runtime);
  const train::Samples samples = train::make_samples(steps * train::batch);
  train::Classifier model(runtime);
  std::optional<kiln::Graph> graph;
  if (mode == "graph") {
    graph.emplace(runtime, stream, [&] { model.step(stream); });
  }

  for (int step = 0; step < steps; ++step) {
    const std::int64_t first = step * train::batch;
    model.load_batch(&samples.x[first * train::features], &samples.labels[first], stream);
    if (graph) {
      graph->launch(stream);
    } else {
      model.step(stream);
    }
    std::printf("%.6f\n", model.loss(stream));
  }
  std::fprintf(stderr, "%s kernels were compiled\n", std::to_string(runtime.counters().compiles).c_str());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
