// The host and the kernels that take a mask both compile this file.
#pragma once

namespace kiln {

/// A hiding mask has a byte for each score, which hides it unless it is zero. An additive one is added to
/// them.
enum class MaskKind : unsigned char { none, hiding, additive };

}  // namespace kiln
