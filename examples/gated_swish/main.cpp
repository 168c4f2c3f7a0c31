// Runs the operation of gated_swish.hpp, and deploys it as one would a shipped operation.
//
//   KILN_RECORD=kernels.json gated_swish       runs it, and records what it used
//   gated_swish kernels.json 8.0               warms the cache for another GPU, and needs none itself
//   gated_swish kernels.json                   preloads, and then runs it
#include <cmath>
#include <cstdio>
#include <exception>
#include <vector>

#include <kiln/kiln.hpp>

#include "gated_swish.hpp"

int main(int argc, char** argv) try {
  kiln::ops::register_operation(kiln::ops::operation_of<example::GatedSwish>());
  kiln::Runtime runtime;
  if (argc > 2) {
    const kiln::WarmReport report = kiln::warm(runtime, kiln::Manifest::file(argv[1]), {.arch = argv[2]});
    std::printf("Compiled %zu for %s\n", report.count(kiln::WarmOutcome::compiled), argv[2]);
    return report.complete() ? 0 : 1;
  }
  if (argc > 1) {
    kiln::preload(runtime, kiln::Manifest::file(argv[1])).wait();
  }

  // The gate and the values are the two halves of each row of one matrix.
  kiln::DeviceBuffer<float> both(runtime, std::vector(std::size_t{4} * 128, 2.0F));
  kiln::DeviceBuffer<float> y(runtime, std::size_t{4} * 64);
  kiln::ops::run<example::GatedSwish>(runtime, {.gate = {both.data(), {4, 64}, {128, 1}},
                                                .up = {both.data() + 64, {4, 64}, {128, 1}},
                                                .y = y.view({4, 64})});

  const float last = y.to_vector().back();
  std::printf("gated_swish(2, 2) = %g\n", last);
  return std::fabs(last - 3.5232F) < 0.001F ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
