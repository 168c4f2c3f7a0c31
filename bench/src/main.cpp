// Usage: kiln_bench [FILTER]. Prints one JSON object, and progress to standard error.
#include <cstdio>
#include <exception>

#include "bench.hpp"

int main(int argc, char** argv) try {
  using namespace kiln::bench;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() == 5 && arguments[0] == "--first-launch") {
    run_first_launch_trial(arguments[1], arguments[2], arguments[3], std::stoi(arguments[4]));
    return 0;
  }
  if (arguments.size() == 3 && arguments[0] == "--preload") {
    run_preload_trial(arguments[1], arguments[2]);
    return 0;
  }
  if (arguments.size() == 3 && arguments[0] == "--small-kernels") {
    run_small_kernel_trial(arguments[1], arguments[2] == "push");
    return 0;
  }

  Bench bench(arguments.empty() ? "" : arguments[0]);
  bench_first_launches(bench);
  bench_launches(bench);
  bench_c_interface(bench);
  bench_deployment(bench);
  bench_norms(bench);
  bench_softmaxes(bench);
  bench_losses(bench);
  bench_ropes(bench);
  bench_optimizers(bench);
  bench_dense_layers(bench);
  bench_training(bench);
  bench_models(bench);
  bench_channel_norms(bench);
  bench_transducers(bench);
  bench_indexing(bench);
  bench_copies(bench);
  std::puts(bench.results().dump().c_str());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
