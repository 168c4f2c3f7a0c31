// The bits of the status word. Both sides compile this file; <kiln/ops/common.hpp> gives them to users.
#pragma once

namespace kiln::status_bit {

enum : int {
  bad_label = 1,
  bad_offset = 2,
  bad_length = 4,
  bad_index = 8,
};

}  // namespace kiln::status_bit
