// Edits the calls of the few maths functions whose overloads in NVRTC differ from nvcc's.
#pragma once

#include <array>
#include <string_view>

#include "compile/prepare/outline.hpp"
#include "compile/prepare/token_edits.hpp"

namespace kiln::compile {

/// An edited call of `pow` uses these names of standard/extensions.cuh.
inline constexpr std::array<std::string_view, 2> pow_helpers = {"__kiln_exponent", "__kiln_type_of"};

/// Makes `pow(float, int)` compute in double, and makes `isnan` and its like give a bool.
void edit_maths_calls(const TranslationUnit& unit, const Brackets& brackets, const Outline& outline,
                      TokenEdits& edits);

}  // namespace kiln::compile
