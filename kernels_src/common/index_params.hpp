// The host hands integers of either width to kernels in this struct, and both compile this file.
#pragma once

namespace kiln {

struct Indices {
  void* data;    ///< is dense
  bool is_wide;  ///< whether they are i64, and not i32
};

}  // namespace kiln
