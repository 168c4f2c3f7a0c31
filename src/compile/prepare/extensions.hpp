// Rewrites in standard C++ what nvcc takes and NVRTC does not: GNU's extensions, and `throw` in a function
// that is also for the host.
#pragma once

#include <array>
#include <string_view>

#include "compile/prepare/brackets.hpp"
#include "compile/prepare/outline.hpp"
#include "compile/prepare/token_edits.hpp"

namespace kiln::compile {

/// The rewritten text may use these names of standard/extensions.cuh.
inline constexpr std::array<std::string_view, 4> extension_helpers = {
    "__kiln_host_code", "__kiln_type", "__kiln_unless_zero", "__kiln_device_code_throws"};

/// Rewrites the tokens that are in view. Returns whether they have a designated initialiser, which needs
/// C++20.
bool rewrite_extensions(const TranslationUnit& unit, const Brackets& brackets, TokenEdits& edits);

/// NVRTC refuses a static and a non-static member template that differ only in their return types, as those
/// with `enable_if` do. This gives the static one another template parameter.
void separate_static_overloads(const TranslationUnit& unit, const Outline& outline, TokenEdits& edits);

}  // namespace kiln::compile
