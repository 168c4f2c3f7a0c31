/// @file
/// A checked tensor as a kernel takes it, and questions about where its elements lie.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include <kiln/export.hpp>
#include <kiln/ops/define/arguments.hpp>
#include <kiln/tensor.hpp>

namespace kiln::ops {

/// A checked argument in device memory, seen as rows. The last size of a tensor's declared shape is its
/// columns, and a tensor that the kernel gets dense is one row. An argument that was left out is all zeros.
struct Rows {
  std::string_view name;  ///< for messages
  const Layout* layout;   ///< is null for a flag or a workspace, which are one row of bytes
  const void* data;       ///< the first element
  std::int64_t rows;      ///< how many rows there are
  std::int64_t cols;      ///< how many elements each has
  std::int64_t stride;    ///< elements from one row to the next, or 0 for one row. `Strides::any` has none
  std::uintptr_t begin;   ///< the lowest byte
  std::uintptr_t end;     ///< past the highest byte, or 0 if there are no elements
  DType dtype;            ///< of the elements

  /// Returns `data` as a kernel's parameter takes it. Ask for a writable pointer only of an output.
  template <class T = void>
  [[nodiscard]] T* as() const noexcept {
    return static_cast<T*>(const_cast<void*>(data));
  }

  /// Says whether every row starts on a multiple of `bytes`, which is a power of two.
  [[nodiscard]] bool aligned_to(std::size_t bytes) const {
    const std::uintptr_t stride_bytes = static_cast<std::uintptr_t>(stride) * size_of(dtype);
    return ((reinterpret_cast<std::uintptr_t>(data) | stride_bytes) & (bytes - 1)) == 0;
  }
};

/// Says whether a byte may belong to both. Slices that interleave, like the columns of a matrix, do not
/// overlap.
KILN_API bool overlap(const Rows& first, const Rows& second);

/// Says whether each element of one tensor lies exactly where the same element of the other does.
KILN_API bool coincide(const Rows& first, const Rows& second);

/// Says whether two elements of `layout` may have one address.
KILN_API bool overlaps_itself(const Layout& layout);

/// Checks the type and pointer of a tensor that no declaration covers, such as one of a list. Messages begin
/// with `caller`. The result refers to `tensor`, and has all its elements in one row.
KILN_API Rows check_tensor(std::string_view caller, std::string_view name, const ConstTensor& tensor,
                           DTypes types);

}  // namespace kiln::ops
