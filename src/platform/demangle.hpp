#pragma once

#include <optional>
#include <string>

namespace kiln::platform {

/// Spells out a symbol of the Itanium C++ ABI, which device code uses on every host. Nothing for a C name.
std::optional<std::string> demangle(const std::string& symbol);

}  // namespace kiln::platform
