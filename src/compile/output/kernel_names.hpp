// The names of kernels and variables, as users write them and as the compiler reports them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <kiln/binary.hpp>

#include "compile/source/source_tree.hpp"

namespace kiln::compile {

/// Returns one spelling of a kernel's name, so that "f<a, b>" and "f<a,b>" are one binary.
std::string normalise_kernel_name(std::string_view name);

/// Says whether the compiler must be given a normalised name, which is so if it has template arguments or a
/// parameter list. Any other kernel is in the binary that the source's plain kernels share.
bool needs_instantiation(std::string_view name);

/// Returns the expression that makes NVRTC instantiate the kernel of a normalised name.
std::string name_expression(std::string_view name);

/// Gives each kernel its name and its parameters' C++ types, which tell pointers from 64-bit integers where
/// PTX does not. They come from the demangled symbol, or else from the declaration in `tree`. Asking the
/// compiler would take a second compile, because a plain kernel's name is not known before the first.
void add_names(std::vector<KernelInfo>& kernels, const SourceTree& tree,
               const std::vector<std::string>& options);

/// Returns the normalised name of a `__device__` or `__constant__` variable.
std::string variable_name(const std::string& symbol);

std::vector<std::string> parameter_types(const KernelInfo& kernel);

/// Returns a kernel's name and parameters in the form "fill(int*, int)".
std::string signature_text(const KernelInfo& kernel);

/// Throws the error for a kernel that a source lacks, and lists those that it has. `compiled` may be empty,
/// and `detail` is the compiler's message, if there is one.
[[noreturn]] void fail_unknown_kernel(std::string_view name, const SourceTree& tree, const Binary& compiled,
                                      std::string_view detail = {});

}  // namespace kiln::compile
