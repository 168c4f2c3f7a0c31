#include <cmath>
#include <stdexcept>

#include "bench.hpp"
#include "classifier/classifier.hpp"

namespace kiln::bench {

/// With the host's time, and on one batch, which the model must learn by heart.
void bench_training(Bench& bench) {
  for (const bool is_graph : {false, true}) {
    const std::string_view name =
        is_graph ? "training step of the example, as a graph" : "training step of the example";
    if (!bench.wants("dense", name)) {
      continue;
    }

    const Stream& stream = bench.stream();
    const train::Samples samples = train::make_samples(train::batch);
    train::Classifier model(bench.runtime());
    model.load_batch(samples.x.data(), samples.labels.data(), stream);
    const Graph graph(bench.runtime(), stream, [&] { model.step(stream); });
    const double us = bench.host_time([&] { is_graph ? graph.launch(stream) : model.step(stream); }, true);
    if (!std::isless(model.loss(stream), 0.1F)) {
      throw std::runtime_error("the example's classifier has not learnt its batch");
    }
    bench.report("dense", name, us, 0, {{"op", "train"}, {"graph", is_graph}});
  }
}

}  // namespace kiln::bench
