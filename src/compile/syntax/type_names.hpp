#pragma once

#include <string>
#include <string_view>

namespace kiln::compile {

/// Returns one spelling for a type, however a compiler or a demangler wrote it. All integers of 64 bits
/// count as `long long`.
std::string canonical_type(std::string_view type);

}  // namespace kiln::compile
