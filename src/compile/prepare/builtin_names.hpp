// The names that a source can use under NVRTC without any header declaring them.
#pragma once

#include <string_view>

namespace kiln::compile {

bool is_keyword(std::string_view word);

/// Says whether a name that follows this keyword is used, as it is after `return`, and not declared.
bool precedes_expression(std::string_view word);

/// Says whether a word is a keyword, a reserved name, or a type, variable or function that NVRTC has built
/// in.
bool is_builtin(std::string_view word);

/// Says whether a word names a function that is built in, and whose call is no constant expression.
bool is_builtin_function(std::string_view word);

/// Says whether a called name is that of a function of the CUDA runtime, on the host or on the device.
bool is_runtime_call(std::string_view word);

/// Says whether NVRTC declares a name in `std`.
bool is_builtin_of_std(std::string_view word);

}  // namespace kiln::compile
