#include <kiln/ops/rope.hpp>

#include "ops/rope/reference.hpp"
#include "workload.hpp"

namespace kiln::bench {
namespace {

/// The shape is [positions, batch, heads, features]. Packed, it is a batch of sequences of that many
/// positions.
void measure_rope(Bench& bench, const Case& of) {
  Workload work(bench, of);
  const std::int64_t positions = of.shape[0];
  const std::int64_t batch = of.shape[1];
  const std::int64_t heads = of.shape[2];
  const std::int64_t rotated = of.variant == "partial" ? work.cols() / 2 : work.cols();
  const bool packed = of.variant == "packed";
  const bool cached = of.variant == "cached" || of.variant == "partial";

  test::RopeReference reference{
      static_cast<std::size_t>(work.cols()),
      static_cast<std::size_t>(rotated),
      of.variant == "interleaved" ? ops::Pairing::interleaved : ops::Pairing::halves,
      {}};
  const Values angles = work.integers(positions * rotated, 4000);
  reference.set_angles(angles);

  Values starts(batch + 1);
  std::ranges::generate(starts,
                        [&, sequence = 0]() mutable { return static_cast<double>(positions * sequence++); });
  Operand* const offsets = packed ? &work.shared(DType::i32, {batch + 1}, starts) : nullptr;
  Operand& table =
      work.shared(DType::f32, {positions, rotated}, cached ? test::values_of(reference.cosines) : angles);
  Operand* const sines =
      cached ? &work.shared(DType::f32, {positions, rotated}, test::values_of(reference.sines)) : nullptr;
  Operand& x = work.input();
  Operand& y = work.output();

  const auto call = [&](int i) {
    const Dims shape = packed ? Dims(positions * batch, heads, work.cols()) : of.shape;
    ops::RopeArgs args{.x = {x.at(i).data(), of.dtype, shape},
                       .y = {y.at(i).data(), of.dtype, shape},
                       .pairing = reference.pairing};
    (cached ? args.cos : args.angles) = table.at(i);
    args.sin = cached ? sines->at(i) : Tensor();
    args.offsets = packed ? offsets->at(i) : Tensor();
    if (of.passes == Passes::forward) {
      ops::rope(bench.runtime(), args, bench.stream());
    } else {
      ops::rope_backward(bench.runtime(),
                         {args.x, args.y, args.angles, args.cos, args.sin, args.offsets, args.pairing},
                         bench.stream());
    }
  };

  const auto check = [&](std::int64_t first_row) {
    reference.position_of = [&](std::size_t row) {
      const std::int64_t token = (first_row + static_cast<std::int64_t>(row)) / heads;
      return packed ? token % positions : token / batch;
    };
    y.require(of.passes == Passes::forward ? reference.forward(x.values()) : reference.backward(x.values()),
              first_row * work.cols());
  };
  work.run(call, check, {{"rotated", rotated}});
}

}  // namespace

void bench_ropes(Bench& bench) {
  for (const Passes passes : {Passes::forward, Passes::backward}) {
    for (const std::string_view variant : {"angles", "cached", "packed", "interleaved", "partial"}) {
      for_each_dtype(bench, {"rope", "rope", variant, passes, {4096, 8, 32, 128}}, measure_rope);
    }
    for_each_dtype(bench, {"rope", "rope", "cached", passes, {1, 16, 32, 128}}, measure_rope);
  }
}

}  // namespace kiln::bench
