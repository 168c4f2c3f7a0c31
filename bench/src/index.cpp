#include <kiln/ops/index.hpp>

#include "ops/index/reference.hpp"
#include "workload.hpp"

namespace kiln::bench {
namespace {

void measure_index_multiply(Bench& bench, const Case& of) {
  constexpr std::int64_t sources = 2000;
  Workload work(bench, of);
  Operand& a = work.shared(of.dtype, {sources, work.cols()}, work.noise(sources * work.cols()));
  Operand& b = work.input();
  Operand& index = work.per_row(work.integers(work.period(), sources), DType::i64);
  Operand& result = work.output();
  Operand* const dy = of.passes == Passes::forward ? nullptr : &work.input();
  Operand* const da = dy == nullptr ? nullptr : &work.shared(of.dtype, {sources, work.cols()}, {NAN});

  const auto call = [&](int i) {
    if (dy == nullptr) {
      ops::index_multiply(bench.runtime(), {a.at(i), b.at(i), index.at(i), result.at(i)}, bench.stream());
    } else {
      ops::index_multiply_backward(bench.runtime(),
                                   {dy->at(i), a.at(i), b.at(i), index.at(i), da->at(i), result.at(i)},
                                   bench.stream());
    }
  };

  const test::IndexReference reference{index.values(), sources, static_cast<std::size_t>(work.cols())};
  const auto check = [&](std::int64_t row) {
    result.require(reference.gathered(a.values(), (dy != nullptr ? *dy : b).values()), row * work.cols());
    if (dy != nullptr) {
      // The same terms come again and again, so their roundings add up.
      Results sums = times(reference.scattered(dy->values(), b.values()), work.periods());
      std::ranges::for_each(sums, [&](test::Bounded& it) { it.error *= work.periods() / 4; });
      da->require(sums);
    }
  };
  work.run(call, check, {{"sources", sources}, {"period", work.period()}});
}

}  // namespace

void bench_indexing(Bench& bench) {
  for (const Passes passes : {Passes::forward, Passes::backward}) {
    for (const Dims& shape : {Dims(1048576, 64), Dims(65536, 1024), Dims(1048576, 65)}) {
      for_each_dtype(bench, {"index", "index_multiply", "", passes, shape}, measure_index_multiply);
    }
  }
}

}  // namespace kiln::bench
