#pragma once

#include "keywords.hpp"

namespace kiln::python {

/// Returns the bytes of a tensor map.
Object encode_tensor_map(Keywords& given);

}  // namespace kiln::python
