#include <kiln/ops/loss.hpp>

#include "ops/loss/reference.hpp"
#include "workload.hpp"

namespace kiln::bench {
namespace {

void measure_cross_entropy(Bench& bench, const Case& of) {
  constexpr float smoothing = 0.1F;
  Workload work(bench, of);
  Operand& logits = work.input();
  Operand& labels = work.per_row(work.integers(work.period(), work.cols()), DType::i64);
  Operand* const dlogits = of.passes == Passes::forward ? nullptr : &work.output();
  Operand& loss_or_dloss = work.per_row({1});

  const auto want =
      test::CrossEntropyReference{labels.values(), smoothing}.run(logits.values(), Values(work.period(), 1));
  Operand& logsumexp =
      work.per_row(of.passes == Passes::backward ? test::values_of(want.logsumexp) : Values{NAN});

  const auto call = [&](int i) {
    if (of.passes == Passes::backward) {
      ops::cross_entropy_backward(bench.runtime(),
                                  {.logits = logits.at(i),
                                   .labels = labels.at(i),
                                   .logsumexp = logsumexp.at(i),
                                   .dlogits = dlogits->at(i),
                                   .dloss = loss_or_dloss.at(i),
                                   .smoothing = smoothing},
                                  bench.stream());
    } else {
      ops::cross_entropy(bench.runtime(),
                         {.logits = logits.at(i),
                          .labels = labels.at(i),
                          .loss = loss_or_dloss.at(i),
                          .logsumexp = logsumexp.at(i),
                          .dlogits = dlogits != nullptr ? dlogits->at(i) : Tensor(),
                          .smoothing = smoothing},
                         bench.stream());
    }
  };

  work.run(call, [&](std::int64_t row) {
    if (of.passes != Passes::backward) {
      loss_or_dloss.require(want.loss, row);
      logsumexp.require(want.logsumexp, row);
    }
    if (dlogits != nullptr) {
      dlogits->require(want.dlogits, row * work.cols());
    }
  });
}

void measure_focal_loss(Bench& bench, const Case& of) {
  Workload work(bench, of);
  Operand& logits = work.input();
  Operand& labels = work.per_row(work.integers(work.period(), work.cols()), DType::i64);
  Operand& count = work.shared(DType::f32, {}, {1});
  Operand* const loss = of.passes == Passes::backward ? nullptr : &work.shared(DType::f32, {1}, {NAN});
  Operand* const dlogits = of.passes == Passes::forward ? nullptr : &work.output();

  const auto call = [&](int i) {
    ops::focal_loss(bench.runtime(),
                    {.logits = logits.at(i),
                     .labels = labels.at(i),
                     .count = count.at(i),
                     .loss = loss != nullptr ? loss->at(i) : Tensor(),
                     .dlogits = dlogits != nullptr ? dlogits->at(i) : Tensor()},
                    bench.stream());
  };

  const auto want =
      test::FocalReference{labels.values(), static_cast<std::size_t>(work.cols())}.run(logits.values());
  work.run(call, [&](std::int64_t row) {
    if (loss != nullptr) {
      loss->require(times({want.loss}, work.periods()));
    }
    if (dlogits != nullptr) {
      dlogits->require(want.dlogits, row * work.cols());
    }
  });
}

}  // namespace

void bench_losses(Bench& bench) {
  constexpr std::array all_passes = {Passes::forward, Passes::backward, Passes::both};
  for (const Passes passes : all_passes) {
    for (const Dims& shape :
         {Dims(16384, 32000), Dims(8192, 50257), Dims(4096, 128256), Dims(1, 128256), Dims(64, 50257)}) {
      for_each_dtype(bench, {"loss", "cross_entropy", "", passes, shape}, measure_cross_entropy);
    }
  }
  for (const Passes passes : all_passes) {
    for (const Dims& shape : {Dims(1572864, 80), Dims(1441792, 91), Dims(64, 80)}) {
      for_each_dtype(bench, {"loss", "focal_loss", "", passes, shape}, measure_focal_loss);
    }
  }
}

}  // namespace kiln::bench
