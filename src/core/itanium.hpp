// Device code is mangled by the Itanium C++ ABI on every host. MSVC's runtime cannot read that and the others
// differ, whereas a cache entry must name its kernels alike wherever it was made.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace kiln {

/// What GCC's `abi::__cxa_demangle` makes of `symbol`, to the letter: "void scale<float>(float*, int)" for
/// "_Z5scaleIfEvPT_i". There is no result for a symbol that does not start with "_Z", is malformed, uses rare
/// grammar, or would take long to spell out. It reads up to 65,536 characters, where GCC stops at 1,024.
/// Where releases differ, which is in the parentheses around an operand such as `ns::flag<T>`, this is
/// GCC 12.
std::optional<std::string> demangle_itanium(std::string_view symbol);

}  // namespace kiln
