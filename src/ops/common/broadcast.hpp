// Broadcasting, by NumPy's rule: shapes are aligned at their last axes, and an axis of one element repeats.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include <kiln/tensor.hpp>

namespace kiln::ops {

/// Returns the size of the axis that lies `back` axes before the last, or 1 if there is none.
inline std::int64_t size_from_end(const Dims& shape, int back) {
  return back < shape.rank() ? shape[shape.rank() - 1 - back] : 1;
}

inline std::int64_t size_from_end(const Layout& layout, int back) {
  return size_from_end(layout.shape(), back);
}

/// Returns the stride of the axis that lies `back` axes before the last, or 0 if it broadcasts.
inline std::int64_t stride_from_end(const Layout& layout, int back) {
  return size_from_end(layout, back) > 1 ? layout.strides()[layout.rank() - 1 - back] : 0;
}

/// Returns the shape that two shapes broadcast to, if there is one.
inline std::optional<Dims> broadcast(const Dims& first, const Dims& second) {
  const int rank = std::max(first.rank(), second.rank());
  std::array<std::int64_t, Dims::max_rank> sizes{};
  for (int back = 0; back < rank; ++back) {
    const std::int64_t one = size_from_end(first, back);
    const std::int64_t other = size_from_end(second, back);
    if (one != other && one != 1 && other != 1) {
      return std::nullopt;
    }
    sizes[rank - 1 - back] = one != 1 ? one : other;
  }
  return Dims(std::span(sizes).first(rank));
}

/// Says whether `shape` broadcasts to `whole`. It may have more axes, if those have one element.
inline bool broadcasts_to(const Dims& shape, const Dims& whole) {
  for (int back = 0; back < shape.rank(); ++back) {
    if (size_from_end(shape, back) != 1 && size_from_end(shape, back) != size_from_end(whole, back)) {
      return false;
    }
  }
  return true;
}

}  // namespace kiln::ops
