#include "workload.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <stdexcept>

#include "core/format.hpp"

namespace kiln::bench {
namespace {

constexpr std::array<std::string_view, 3> pass_names = {"forward", "backward", "both"};

/// Enough for random data, and few enough for the references.
constexpr std::uint64_t period_elements = 1 << 17;

/// Four times an H100's L2 cache.
constexpr std::size_t uncached_bytes = 200'000'000;

}  // namespace

std::string Case::name() const {
  constexpr std::array<std::string_view, 3> pass_words = {"", " backward", " with gradient"};
  std::string size;
  for (const std::int64_t extent : shape) {
    size += formatted("{}{}", size.empty() ? "" : "x", extent);
  }
  return formatted("{}{}{}{} {} {}", op, variant.empty() ? "" : " ", variant,
                   pass_words.at(static_cast<std::size_t>(passes)), size, name_of(dtype));
}

Operand::Operand(Runtime& runtime, DType dtype, const Dims& shape, const Values& period, int copies)
    : runtime_(runtime),
      dtype_(dtype),
      shape_(shape),
      copies_(copies),
      pitch_((bytes() + 255) / 256 * 256),
      memory_(runtime, pitch_ * copies) {
  std::vector<unsigned char> encoded(period.size() * size_of(dtype));
  test::encode(dtype, period, encoded.data());
  memory_.write(encoded);
  repeat(runtime, memory_.data(), encoded.size(), bytes());
  repeat(runtime, memory_.data(), pitch_, memory_.size());
  values_ = test::rounded_to(dtype, period);
}

Tensor Operand::at(int call) {
  return {memory_.data() + call % copies_ * pitch_, dtype_, shape_};
}

void Operand::require(const Results& expected, std::int64_t first) const {
  const std::string mismatch =
      test::first_mismatch(read(first, expected.size()), expected, dtype_, shape_[shape_.rank() - 1]);
  if (!mismatch.empty()) {
    throw std::runtime_error(mismatch);
  }
}

Values Operand::read(std::int64_t first, std::size_t count) const {
  std::vector<unsigned char> encoded(count * size_of(dtype_));
  copy(runtime_, encoded.data(), memory_.data() + first * size_of(dtype_), encoded.size());
  runtime_.synchronize();
  Values values(count);
  test::decode(dtype_, encoded.data(), values);
  return values;
}

Workload::Workload(Bench& bench, const Case& of, int axes)
    : bench_(bench),
      case_(of),
      cols_(std::reduce(of.shape.end() - axes, of.shape.end(), std::int64_t{1}, std::multiplies())),
      period_(std::gcd(rows(), static_cast<std::int64_t>(std::bit_ceil(period_elements / cols() + 1)))),
      copies_(copies_for(rows() * cols() * size_of(of.dtype))) {}

int Workload::copies_for(std::size_t bytes) {
  return static_cast<int>(std::clamp<std::size_t>(uncached_bytes / bytes, 1, Bench::timed_calls));
}

Values Workload::integers(std::int64_t count, std::int64_t bound) {
  Values values(count);
  std::ranges::generate(values, [&] { return static_cast<double>(random_() % bound); });
  return values;
}

void Workload::run(const std::function<void(int)>& call, const std::function<void(std::int64_t)>& check,
                   Json details) {
  const double us = bench_.device_time(call);
  try {
    check(0);
    check(rows() - period_);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(formatted("{} gave a wrong result: {}", case_.name(), error.what()));
  }

  details.update({{"op", case_.op},
                  {"variant", case_.variant},
                  {"pass", pass_names.at(static_cast<std::size_t>(case_.passes))},
                  {"shape", std::vector(case_.shape.begin(), case_.shape.end())},
                  {"dtype", name_of(case_.dtype)},
                  {"copies", copies_}});
  bench_.report(case_.family, case_.name(), us, bench_.floor_for(bytes_), std::move(details));
}

Operand& Workload::add(DType dtype, const Dims& shape, const Values& period, int copies) {
  Operand& operand = operands_.emplace_back(bench_.runtime(), dtype, shape, period, copies);
  bytes_ += static_cast<double>(operand.bytes());
  return operand;
}

void for_each_dtype(Bench& bench, Case of, void (*measure)(Bench&, const Case&)) {
  for (const DType dtype : dtypes) {
    of.dtype = dtype;
    if (bench.wants(of.family, of.name())) {
      measure(bench, of);
    }
  }
}

Results times(Results sums, double periods) {
  // The longer sum has a deeper tree.
  for (test::Bounded& sum : sums) {
    sum = {sum.value * periods, sum.error * periods * (periods > 1 ? 4 : 1)};
  }
  return sums;
}

}  // namespace kiln::bench
