// A tensor's elements as doubles, whatever their type. The benchmarks use this file too.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <random>
#include <span>
#include <string>
#include <vector>

#include <kiln/dtype.hpp>

#include "core/format.hpp"
#include "support/bounded.hpp"

namespace kiln::test {

using Values = std::vector<double>;

struct E5m2 {
  E5m2() = default;

  explicit E5m2(float value) {
    const float nudge =
        std::isnormal(value) ? std::copysign(std::ldexp(1.0F, std::ilogb(value) - 3), value) : 0;
    bits = static_cast<std::uint8_t>(Half(value + nudge).bits >> 8U);
  }

  explicit operator float() const {
    return static_cast<float>(std::bit_cast<Half>(static_cast<std::uint16_t>(bits << 8U)));
  }

  std::uint8_t bits;
};

/// Calls `visit` with a value of the C++ type for `dtype`, and one of a type that it converts to and from.
template <class Visit>
void with_type(DType dtype, Visit visit) {
  switch (dtype) {
    case DType::f32:
      return visit(float{}, float{});
    case DType::f16:
      return visit(Half{}, float{});
    case DType::bf16:
      return visit(BFloat16{}, float{});
    case DType::u8:
      return visit(std::uint8_t{}, std::uint8_t{});
    case DType::i32:
      return visit(std::int32_t{}, std::int32_t{});
    case DType::i16:
      return visit(std::int16_t{}, std::int16_t{});
    case DType::e5m2:
      return visit(E5m2{}, float{});
    case DType::i64:
      return visit(std::int64_t{}, std::int64_t{});
  }
}

inline void encode(DType dtype, std::span<const double> values, unsigned char* bytes) {
  with_type(dtype, [&]<class T, class Plain>(T, Plain) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      const T element(static_cast<Plain>(values[i]));
      std::memcpy(bytes + i * sizeof element, &element, sizeof element);
    }
  });
}

inline void decode(DType dtype, const unsigned char* bytes, std::span<double> values) {
  with_type(dtype, [&]<class T, class Plain>(T element, Plain) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      std::memcpy(&element, bytes + i * sizeof element, sizeof element);
      values[i] = static_cast<double>(static_cast<Plain>(element));
    }
  });
}

inline Values rounded_to(DType dtype, Values values) {
  std::vector<unsigned char> bytes(values.size() * size_of(dtype));
  encode(dtype, values, bytes.data());
  decode(dtype, bytes.data(), values);
  return values;
}

inline Values normal_values(std::mt19937& random, std::int64_t count, double mean = 0, double spread = 1) {
  Values values(count);
  std::normal_distribution<double> normal(mean, spread);
  std::ranges::generate(values, [&] { return normal(random); });
  return values;
}

inline Values values_of(const Results& results) {
  Values values(results.size());
  std::ranges::transform(results, values.begin(), &Bounded::value);
  return values;
}

/// The most that rounding to nearest changes `value` by.
inline double rounding_error(DType dtype, double value) {
  if (dtype == DType::e5m2) {
    return std::max((0x1p-3 + 0x1p-10) * std::fabs(value),
                    0x1p-16);  // it is rounded to f16 first, and subnormals are cut off
  }
  if (dtype == DType::f16) {
    return std::max(0x1p-11 * std::fabs(value), 0x1p-25);  // the second for subnormals
  }
  return (dtype == DType::f32 ? f32_rounding : 0x1p-8) * std::fabs(value);
}

inline Results exactly(const Values& values) {
  return {values.begin(), values.end()};
}

/// After a stay in memory as `dtype`.
inline Results stored_as(DType dtype, Results results) {
  for (Bounded& it : results) {
    it.error += rounding_error(dtype, std::fabs(it.value) + it.error);
  }
  return results;
}

/// Describes the first element that is further from what is `expected` than its arithmetic and one rounding
/// to `dtype` explain. Empty if there is none.
inline std::string first_mismatch(const Values& got, const Results& expected, DType dtype, std::size_t cols) {
  if (got.size() != expected.size()) {
    return formatted("there are {} elements, but should be {}", got.size(), expected.size());
  }
  for (std::size_t i = 0; i < got.size(); ++i) {
    const auto [value, error] = expected[i];
    const double bound = std::isfinite(value) ? error + rounding_error(dtype, std::fabs(value) + error) : 0;
    const bool is_close = got[i] == value || std::fabs(got[i] - value) <= bound;
    if (!is_close) {
      return formatted("row {}, column {} is {}, but should be {} +- {}", i / cols, i % cols, got[i], value,
                       bound);
    }
  }
  return {};
}

}  // namespace kiln::test
