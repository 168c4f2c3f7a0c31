#include <kiln/ops/norm.hpp>

#include "ops/norm/reference.hpp"
#include "workload.hpp"

namespace kiln::bench {
namespace {

/// What both passes have.
struct NormSetup {
  NormSetup(Bench& bench, const Case& of)
      : work(bench, of),
        is_layer(of.op == "layer_norm"),
        x(work.input()),
        weight(work.shared(of.dtype, {work.cols()}, work.noise(work.cols()))),
        bias(work.shared(of.dtype, {work.cols()}, is_layer ? work.noise(work.cols()) : Values(work.cols()))),
        reference{is_layer ? Norm::layer : Norm::rms, weight.values(), bias.values()} {
    work.spare(is_layer && of.passes == Passes::forward ? 0 : static_cast<double>(bias.bytes()));
  }

  Workload work;
  bool is_layer;
  Operand& x;
  Operand& weight;
  Operand& bias;
  test::NormReference reference;
};

void measure_norm(Bench& bench, const Case& of) {
  NormSetup norm(bench, of);
  Operand& y = norm.work.output();
  Operand* const residual = of.variant.empty() ? nullptr : &norm.work.input();
  Operand* const sum = of.variant.empty() ? nullptr : &norm.work.output();

  const auto call = [&](int i) {
    const ops::LayerNormArgs args{.x = norm.x.at(i),
                                  .weight = norm.weight.at(i),
                                  .bias = norm.bias.at(i),
                                  .y = y.at(i),
                                  .residual = residual != nullptr ? residual->at(i) : Tensor(),
                                  .sum = sum != nullptr ? sum->at(i) : Tensor()};
    if (norm.is_layer) {
      ops::layer_norm(bench.runtime(), args, bench.stream());
    } else {
      ops::rms_norm(
          bench.runtime(),
          {.x = args.x, .weight = args.weight, .y = args.y, .residual = args.residual, .sum = args.sum},
          bench.stream());
    }
  };

  norm.work.run(call, [&](std::int64_t row) {
    Values input = norm.x.values();
    if (residual != nullptr) {
      std::ranges::transform(input, residual->values(), input.begin(), std::plus());
      input = test::rounded_to(of.dtype, input);
      sum->require({input.begin(), input.end()}, row * norm.work.cols());
    }
    y.require(norm.reference.forward(input).y, row * norm.work.cols());
  });
}

void measure_norm_backward(Bench& bench, const Case& of) {
  NormSetup norm(bench, of);
  Workload& work = norm.work;
  const auto forward = norm.reference.forward(norm.x.values());
  Operand& mean = work.per_row(test::values_of(forward.mean));
  Operand& rstd = work.per_row(test::values_of(forward.rstd));
  Operand& dy = work.input();
  Operand& dx = work.output();
  Operand& dweight = work.shared(of.dtype, {work.cols()}, {NAN});
  Operand& dbias = work.shared(of.dtype, {work.cols()}, {NAN});
  work.spare(norm.is_layer ? 0 : static_cast<double>(mean.bytes() + dbias.bytes()));

  const auto call = [&](int i) {
    if (norm.is_layer) {
      const ops::LayerNormBackwardArgs args{.dy = dy.at(i),
                                            .x = norm.x.at(i),
                                            .weight = norm.weight.at(i),
                                            .mean = mean.at(i),
                                            .rstd = rstd.at(i),
                                            .dx = dx.at(i),
                                            .dweight = dweight.at(i),
                                            .dbias = dbias.at(i)};
      ops::layer_norm_backward(bench.runtime(), args, bench.stream());
    } else {
      const ops::RmsNormBackwardArgs args{.dy = dy.at(i),
                                          .x = norm.x.at(i),
                                          .weight = norm.weight.at(i),
                                          .rstd = rstd.at(i),
                                          .dx = dx.at(i),
                                          .dweight = dweight.at(i)};
      ops::rms_norm_backward(bench.runtime(), args, bench.stream());
    }
  };

  const auto want = norm.reference.backward(
      dy.values(), norm.reference.normalise(norm.x.values(), mean.values(), rstd.values()), rstd.values());
  work.run(call, [&](std::int64_t row) {
    dx.require(want.dx, row * work.cols());
    dweight.require(times(want.dweight, work.periods()));
    if (norm.is_layer) {
      dbias.require(times(want.dbias, work.periods()));
    }
  });
}

}  // namespace

void bench_norms(Bench& bench) {
  const std::vector<Dims> shapes = {{131072, 768},  {65536, 1600},  {32768, 4096},  {24576, 5120},
                                    {10240, 12288}, {8192, 16384},  {131072, 1001}, {32768, 4099},
                                    {16384, 7777},  {12288, 11111}, {1, 4096},      {8, 16384},
                                    {64, 768}};
  for (const std::string_view op : {"layer_norm", "rms_norm"}) {
    for (const Dims& shape : shapes) {
      for_each_dtype(bench, {"norm", op, "", Passes::forward, shape}, measure_norm);
    }
    for_each_dtype(bench, {"norm", op, "residual", Passes::forward, {32768, 4096}}, measure_norm);
    for (const Dims& shape : shapes) {
      for_each_dtype(bench, {"norm", op, "", Passes::backward, shape}, measure_norm_backward);
    }
  }
}

}  // namespace kiln::bench
