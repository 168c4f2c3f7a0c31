#pragma once

#include <string>
#include <string_view>

namespace kiln::cache {

/// XXH3-128 of `bytes`, as 16 bytes in canonical order.
std::string digest(std::string_view bytes);

/// Names one entry.
struct Key {
  std::string target;    ///< such as "sm_90a"
  std::string compiler;  ///< such as "cuda-13.0-1f2e3d4c5b6a7988"
  std::string hash;      ///< the hexadecimal digest of all else that decides the entry's contents

  /// Where the entry lies below a cache's root, with forward slashes.
  [[nodiscard]] std::string path() const;
};

}  // namespace kiln::cache
