#pragma once

#include "compile/prepare/outline.hpp"
#include "compile/prepare/token_edits.hpp"

namespace kiln::compile {

/// Throws if device code rests on one of the unit's `guesses`. The `edits` must have hidden the host code.
void refuse_guesses(const SourceTree& tree, const TranslationUnit& unit, const Outline& outline,
                    const TokenEdits& edits);

}  // namespace kiln::compile
