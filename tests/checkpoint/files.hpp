#pragma once

#include <string>
#include <string_view>

#include "core/bytes.hpp"

namespace kiln::test {

/// Returns a safetensors file.
inline std::string checkpoint_file(std::string_view header, std::string_view data) {
  ByteWriter start;
  start.string(header);
  return start.bytes() + std::string(data);
}

}  // namespace kiln::test
