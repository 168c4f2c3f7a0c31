// The shapes are [batch, T, U + 1, cols]. All samples are the same, and have no padding.
#include <numeric>
#include <stdexcept>

#include <kiln/ops/transducer.hpp>

#include "ops/transducer/reference.hpp"
#include "workload.hpp"

namespace kiln::bench {
namespace {

ops::TransducerBatch full_batch(Workload& work, const Dims& shape) {
  return {work.shared(DType::i32, {shape[0]}, {static_cast<double>(shape[1])}).at(0),
          work.shared(DType::i32, {shape[0]}, {static_cast<double>(shape[2] - 1)}).at(0)};
}

void measure_joint(Bench& bench, const Case& of) {
  const Dims& shape = of.shape;
  const bool is_forward = of.passes == Passes::forward;
  const float dropout = of.variant.empty() ? 0 : 0.25F;
  Workload work(bench, of, 3);
  const ops::TransducerBatch batch = full_batch(work, shape);
  Operand& f = work.shared(of.dtype, {shape[0], shape[1], shape[3]}, work.noise(shape[1] * shape[3]));
  Operand& g = work.shared(of.dtype, {shape[0], shape[2], shape[3]}, work.noise(shape[2] * shape[3]));
  Operand& h = work.input();
  Operand* const mask = dropout > 0 ? &work.shared(DType::u8, shape, work.integers(work.cols(), 2)) : nullptr;

  const auto call = [&](int i) {
    const Tensor flags = mask != nullptr ? mask->at(i) : Tensor();
    if (is_forward) {
      ops::transducer_joint(bench.runtime(), {f.at(i), g.at(i), batch, h.at(i), flags, dropout > 0, dropout},
                            bench.stream());
    } else {
      ops::transducer_joint_backward(bench.runtime(), {h.at(i), batch, f.at(i), g.at(i), flags, dropout},
                                     bench.stream());
    }
  };

  const test::JointReference reference{static_cast<std::size_t>(shape[1]), static_cast<std::size_t>(shape[2]),
                                       static_cast<std::size_t>(shape[3]),
                                       test::rounded(1 / (1.0 - dropout))};
  work.run(call, [&](std::int64_t sample) {
    const Values passed =
        mask != nullptr ? mask->read(sample * work.cols(), work.cols()) : Values(work.cols(), 1);
    const double share = std::reduce(passed.begin(), passed.end()) / static_cast<double>(passed.size());
    if (is_forward && mask != nullptr && std::fabs(share - (1 - dropout) / 2) > 0.01) {
      throw std::runtime_error(formatted("ReLU and dropout let {} pass", share));
    }
    if (is_forward) {
      h.require(reference.forward(f.values(), g.values(), passed), sample * work.cols());
    } else {
      f.require(reference.df(h.values(), passed), sample * shape[1] * shape[3]);
      g.require(reference.dg(h.values(), passed), sample * shape[2] * shape[3]);
    }
  });
}

void measure_transducer_loss(Bench& bench, const Case& of) {
  const Dims& shape = of.shape;
  Workload work(bench, of, 3);
  const ops::TransducerBatch batch = full_batch(work, shape);
  Operand& logits = work.input();
  Operand& labels = work.shared(DType::i32, {shape[0], shape[2] - 1}, work.integers(shape[2] - 1, shape[3]));
  Operand& loss = work.per_row({NAN});
  Operand& dlogits = work.output();
  work.count_again(logits);

  const auto want =
      test::TransducerReference{static_cast<std::size_t>(shape[1]), labels.values(), 0}.run(logits.values());
  work.run(
      [&](int i) {
        ops::transducer_loss(bench.runtime(),
                             {.logits = logits.at(i),
                              .labels = labels.at(i),
                              .batch = batch,
                              .loss = loss.at(i),
                              .dlogits = dlogits.at(i),
                              .blank = 0},
                             bench.stream());
      },
      [&](std::int64_t sample) {
        loss.require({want.loss}, sample);
        dlogits.require(want.dlogits, sample * work.cols());
      });
}

}  // namespace

void bench_transducers(Bench& bench) {
  for (const Passes passes : {Passes::forward, Passes::backward}) {
    for (const std::string_view variant : {"", "relu dropout"}) {
      for_each_dtype(bench, {"transducer", "transducer_joint", variant, passes, {64, 150, 40, 512}},
                     measure_joint);
    }
  }

  // torchaudio has no bf16.
  for (const Dims& shape : {Dims(32, 150, 40, 1024), Dims(32, 100, 20, 4097), Dims(64, 400, 200, 29)}) {
    for (const DType dtype : {DType::f16, DType::f32}) {
      if (const Case of{"transducer", "transducer_loss", "", Passes::both, shape, dtype};
          bench.wants(of.family, of.name())) {
        measure_transducer_loss(bench, of);
      }
    }
  }
}

}  // namespace kiln::bench
