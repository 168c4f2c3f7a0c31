#include <kiln/ops/softmax.hpp>

#include "ops/softmax/reference.hpp"
#include "workload.hpp"

namespace kiln::bench {
namespace {

void measure_softmax(Bench& bench, const Case& of) {
  Workload work(bench, of);
  const bool causal = of.variant == "causal";
  const bool forward = of.passes == Passes::forward;
  const auto cols = static_cast<std::size_t>(work.cols());
  const auto queries = static_cast<std::size_t>(of.shape[of.shape.rank() - 2]);

  const Values scores = work.noise(work.period() * work.cols());
  Operand& input =
      work.input(forward ? scores : test::values_of(test::SoftmaxReference{cols}.forward(scores)));
  Operand* const dy = forward ? nullptr : &work.input();
  Operand& output = work.output();
  work.spare(causal ? static_cast<double>(input.bytes()) * (forward ? 0.5 : 1) : 0);

  Operand* mask = nullptr;
  if (of.variant == "masked") {
    Values hidden = work.integers(work.period() * work.cols(), 5);
    std::ranges::transform(hidden, hidden.begin(), std::logical_not());
    mask = &work.shared(DType::u8, {queries, cols}, hidden);
  }

  const auto call = [&](int i) {
    if (forward) {
      ops::softmax(bench.runtime(),
                   {.x = input.at(i),
                    .y = output.at(i),
                    .mask = mask != nullptr ? mask->at(i) : Tensor(),
                    .causal = causal},
                   bench.stream());
    } else {
      ops::softmax_backward(bench.runtime(),
                            {.dy = dy->at(i), .y = input.at(i), .dx = output.at(i), .causal = causal},
                            bench.stream());
    }
  };

  work.run(call, [&](std::int64_t first_row) {
    const test::SoftmaxReference reference{
        cols, 1, [&](std::size_t row, std::size_t col) {
          return mask != nullptr ? mask->values()[row * cols + col] != 0
                                 : causal && test::is_in_future(first_row + row, col, queries, cols);
        }};
    output.require(
        forward ? reference.forward(input.values()) : reference.backward(dy->values(), input.values()),
        first_row * work.cols());
  });
}

}  // namespace

void bench_softmaxes(Bench& bench) {
  const std::vector<Dims> shapes = {{131072, 1024}, {32768, 4096}, {6144, 20000},
                                    {1024, 131072}, {32768, 4099}, {2560, 50257},
                                    {1, 4096},      {16, 16384},   {4, 131072}};
  for (const Passes passes : {Passes::forward, Passes::backward}) {
    for (const Dims& shape : shapes) {
      for_each_dtype(bench, {"softmax", "softmax", "", passes, shape}, measure_softmax);
    }
    for_each_dtype(bench, {"softmax", "softmax", "causal", passes, {32, 2048, 2048}}, measure_softmax);
  }
  for_each_dtype(bench, {"softmax", "softmax", "masked", Passes::forward, {32, 2048, 2048}}, measure_softmax);
}

}  // namespace kiln::bench
