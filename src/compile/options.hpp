#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "compile/target.hpp"

namespace kiln::compile {

/// The user's defines and flags as NVRTC options. Throws for a flag that kiln does not know, since one that
/// reads files or picks the target would change a binary behind its key's back.
std::vector<std::string> user_options(const std::map<std::string, std::string>& defines,
                                      const std::vector<std::string>& flags);

bool wants_line_information(const std::vector<std::string>& options);

/// The options that kiln adds to every compile.
std::vector<std::string> own_options(const Target& target, Version nvrtc);

/// One spelling for a kernel's name, so that "f<a, b>" and "f<a,b>" are one binary.
std::string normalise_kernel_name(std::string_view name);

/// Whether a normalised name must be given to the compiler, as a template instantiation must. Any other
/// kernel is in the source's shared binary.
bool needs_instantiation(std::string_view name);

}  // namespace kiln::compile
