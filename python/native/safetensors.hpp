#pragma once

#include "keywords.hpp"

namespace kiln::python {

/// Returns the checkpoint, and the name, type and shape of each of its tensors.
Object open_safetensors(Keywords& given);

/// Fills `arrays`, which has one for each of those tensors.
Object load_safetensors(Keywords& given);

}  // namespace kiln::python
