#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compile/target.hpp"

namespace kiln::compile {

/// The user's defines and flags, as nvcc or NVRTC take them, in one spelling of NVRTC's. Those that cannot
/// change device code are dropped. Throws for any that kiln does not know, since one that reads files or
/// picks the target would change a binary behind its key's back.
std::vector<std::string> user_options(const std::map<std::string, std::string>& defines,
                                      const std::vector<std::string>& flags);

bool wants_line_information(const std::vector<std::string>& options);

/// The options that kiln adds to every compile.
std::vector<std::string> own_options(const Target& target, Version nvrtc);

/// All options for assembling the PTX of such a compile again, unless it is an object's or has debug
/// information.
std::optional<std::vector<std::string>> assembly_options(const std::vector<std::string>& options,
                                                         const Target& target, Version nvrtc);

/// The user's options, for compiling one of the sources that are linked.
std::vector<std::string> object_options(std::vector<std::string> options, bool lto);

bool makes_object(const std::vector<std::string>& options);

/// Whether that object is for link-time optimisation, and so not yet machine code.
bool makes_lto_object(const std::vector<std::string>& options);

/// What nvJitLink must know of the objects' options.
std::vector<std::string> link_options(const std::vector<std::string>& options, const Target& target);

}  // namespace kiln::compile
