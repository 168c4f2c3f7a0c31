#pragma once

#include "manifest/document.hpp"

namespace kiln::detail {

/// What a binary is wanted for. It is put into words only to record it, or to explain a miss.
class Purpose {
 public:
  /// A manifest of one entry that warms it. Its paths are absolute.
  [[nodiscard]] virtual manifest::Document describe() const = 0;

 protected:
  Purpose() = default;
  Purpose(const Purpose&) = default;
  Purpose& operator=(const Purpose&) = default;
  ~Purpose() = default;
};

}  // namespace kiln::detail
