// The classifier's sizes, first weights and data. bench/peers/train.py makes the same numbers for PyTorch.
#pragma once

#include <cstdint>
#include <vector>

#include <kiln/dtype.hpp>

namespace train {

inline constexpr std::int64_t batch = 128;
inline constexpr std::int64_t features = 128;
inline constexpr std::int64_t hidden = 512;
inline constexpr std::int64_t classes = 16;

/// Spread evenly between -limit and limit, by a generator that is one line in any language.
inline std::vector<float> noise(std::uint32_t seed, std::int64_t count, float limit) {
  std::vector<float> values(count);
  for (float& value : values) {
    seed = seed * 1664525U + 1013904223U;
    value = limit * (static_cast<float>(seed >> 8U) / (1U << 23U) - 1);
  }
  return values;
}

struct Samples {
  std::vector<kiln::Half> x;
  std::vector<std::int64_t> labels;
};

/// Each class is a cloud of points, and the clouds overlap.
inline Samples make_samples(std::int64_t count) {
  const std::vector<float> centres = noise(1, classes * features, 0.25F);
  const std::vector<float> scatter = noise(2, count * features, 1);
  Samples samples;
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t label = samples.labels.emplace_back(i % classes);
    for (std::int64_t j = 0; j < features; ++j) {
      samples.x.emplace_back(centres[label * features + j] + scatter[i * features + j]);
    }
  }
  return samples;
}

}  // namespace train
