// Finds the overloads and specializations that cannot be hidden, because another would silently take their
// place.
#pragma once

#include <cstddef>

#include "compile/prepare/host_code.hpp"

namespace kiln::compile {

/// Says whether the device might choose the declaration at `index` over others of its name, although it has
/// host code outside a body.
bool may_be_chosen(const TranslationUnit& unit, const Outline& outline, const HostCode& host,
                   std::size_t index);

}  // namespace kiln::compile
