// These are the bits of the status word. Host and device compile this file, and <kiln/ops/common.hpp> gives
// the bits to users.
#pragma once

namespace kiln::status_bit {

enum : int {
  bad_label = 1,
  bad_offset = 2,
  bad_length = 4,
  bad_index = 8,
  bad_logits = 16,
};

}  // namespace kiln::status_bit
