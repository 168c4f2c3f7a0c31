// Takes out of a translation unit what the device is not given, and leaves stand-ins where an absence would
// change the meaning of the rest.
#pragma once

#include <cstdint>
#include <vector>

#include "compile/prepare/host_code.hpp"
#include "compile/prepare/token_edits.hpp"

namespace kiln::compile {

/// Says how much of a declaration NVRTC is given.
enum class Extent : std::uint8_t { nothing, head, whole };

struct Choice {
  Extent extent = Extent::nothing;
  bool is_reached = false;  ///< code that is kept has its name
};

/// `choices` has one for each declaration of the outline.
void hide_declarations(const TranslationUnit& unit, const Outline& outline, const HostCode& host,
                       const std::vector<Choice>& choices, TokenEdits& edits);

}  // namespace kiln::compile
