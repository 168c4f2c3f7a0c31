#pragma once

#include <string>
#include <vector>

#include <kiln/binary.hpp>

#include "compile/scan.hpp"
#include "compile/source_tree.hpp"

namespace kiln::compile {

std::vector<KernelDeclaration> declarations_in(const SourceTree& tree);

/// Gives a kernel its readable name and its parameters' C++ types, which tell pointers from 64-bit integers
/// where PTX does not. They come from its mangled symbol or, for `extern "C"`, from its declaration: asking
/// the compiler would take a second compile, since a plain kernel's name is not known before the first.
void add_names(KernelInfo& kernel, const std::vector<KernelDeclaration>& declarations);

std::vector<std::string> parameter_types(const KernelInfo& kernel);

/// Such as "fill(int*, int)".
std::string spell_out(const KernelInfo& kernel);

}  // namespace kiln::compile
