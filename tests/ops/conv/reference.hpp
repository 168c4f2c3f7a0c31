// Convolutions in float64, with the bounds of f32 sums on tensor cores. The benchmarks use this file too.
#pragma once

#include <cstdint>

#include <kiln/ops/conv.hpp>

#include "support/values.hpp"

namespace kiln::test {

struct ConvLayer {
  std::int64_t batch = 1;
  std::int64_t height = 1;
  std::int64_t width = 1;
  std::int64_t channels = 8;
  std::int64_t filters = 8;
  std::int64_t filter_height = 1;
  std::int64_t filter_width = 1;
  ops::ConvOptions options = {};

  [[nodiscard]] int width_stride() const { return options.width_stride.value_or(options.stride); }
  [[nodiscard]] int width_padding() const { return options.width_padding.value_or(options.padding); }
  [[nodiscard]] std::int64_t y_height() const {
    return (height + 2L * options.padding - filter_height) / options.stride + 1;
  }
  [[nodiscard]] std::int64_t y_width() const {
    return (width + 2L * width_padding() - filter_width) / width_stride() + 1;
  }

  [[nodiscard]] Dims x_shape() const { return {batch, height, width, channels}; }
  [[nodiscard]] Dims weight_shape() const { return {filters, filter_height, filter_width, channels}; }
  [[nodiscard]] Dims y_shape() const { return {batch, y_height(), y_width(), filters}; }

  [[nodiscard]] std::string text() const {
    return formatted("{} x {} x {} x {} by {} x {} x {}, strides {} and {}, paddings {} and {}", batch,
                     height, width, channels, filters, filter_height, filter_width, options.stride,
                     width_stride(), options.padding, width_padding());
  }

  /// Returns the pixel of x that a tap of an output pixel reads, or -1 for the padding.
  [[nodiscard]] std::int64_t input_pixel(std::int64_t output, std::int64_t tap) const {
    const std::int64_t row =
        output / y_width() % y_height() * options.stride - options.padding + tap / filter_width;
    const std::int64_t col = output % y_width() * width_stride() - width_padding() + tap % filter_width;
    const bool is_inside = row >= 0 && row < height && col >= 0 && col < width;
    return is_inside ? (output / y_width() / y_height() * height + row) * width + col : -1;
  }

  [[nodiscard]] Results forward(const Results& x, const Results& weight) const {
    Sums sums(Layout(y_shape()).size());
    for_each_term([&](auto at_x, auto at_weight, auto at_y) { sums[at_y].add(x[at_x], weight[at_weight]); });
    return totals(sums);
  }

  [[nodiscard]] Results input_gradient(const Results& dz, const Results& weight) const {
    Sums sums(Layout(x_shape()).size());
    for_each_term([&](auto at_x, auto at_weight, auto at_y) { sums[at_x].add(dz[at_y], weight[at_weight]); });
    return totals(sums);
  }

  [[nodiscard]] Results weight_gradient(const Results& dz, const Results& x) const {
    Sums sums(Layout(weight_shape()).size());
    for_each_term([&](auto at_x, auto at_weight, auto at_y) { sums[at_weight].add(dz[at_y], x[at_x]); });
    return totals(sums);
  }

  /// Tensor cores cut off, and do not round, each time that they add 16 products.
  struct Sum {
    void add(Bounded a, Bounded b) {
      value += a.value * b.value;
      size += std::fabs(a.value * b.value);
      error += std::fabs(a.value) * b.error + std::fabs(b.value) * a.error;
      ++terms;
    }

    [[nodiscard]] Bounded total() const {
      return rounded(value, error + (4 + terms / 8) * 2 * f32_rounding * size);
    }

    double value = 0;
    double size = 0;
    double error = 0;
    double terms = 0;
  };

 private:
  using Sums = std::vector<Sum>;

  static Results totals(const Sums& sums) {
    return tabulate(sums.size(), [&](auto i) { return sums[i].total(); });
  }

  template <class Visit>
  void for_each_term(Visit visit) const {
    const std::int64_t taps = filter_height * filter_width;
    for (std::int64_t i = 0; i < batch * y_height() * y_width() * taps; ++i) {
      const std::int64_t input = input_pixel(i / taps, i % taps);
      for (std::int64_t filter = 0; input >= 0 && filter < filters; ++filter) {
        const std::int64_t at_weight = (filter * taps + i % taps) * channels;
        const std::int64_t at_y = i / taps * filters + filter;
        for (std::int64_t channel = 0; channel < channels; ++channel) {
          visit(input * channels + channel, at_weight + channel, at_y);
        }
      }
    }
  }
};

inline Bounded rectified(Bounded z) {
  return z.value < 0 ? Bounded(0, std::max(z.value + z.error, 0.0)) : z;
}

}  // namespace kiln::test
