// The macros that exist before a source is read.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "compile/options/target.hpp"

namespace kiln::compile {

/// Returns the year of the C++ standard that NVRTC's options choose, such as 17.
int dialect_of(const std::vector<std::string>& options);

/// Returns the value of `__cplusplus` in a dialect.
std::string cplusplus_of(int dialect);

/// Returns directives that define NVRTC's own macros, and then follow the -D and -U among its `options`.
std::string nvrtc_macros(const std::vector<std::string>& options, const Target& target, Version nvrtc);

/// Returns directives that define the feature macros of the host's C++ library, under their other names.
std::string library_feature_macros(int dialect);

/// Says whether NVRTC may define a macro that `nvrtc_macros` lacks.
bool may_be_nvrtc_macro(std::string_view name);

/// Returns the macros that nvcc has from the host's compiler and C library. They are defined under other
/// names, which only the user's files are given, since the toolkit's headers would take NVRTC for that
/// compiler.
const std::set<std::string_view>& host_compiler_macros();

/// Returns those of them that are defined only for a source that names one, which saves the others time.
const std::set<std::string_view>& rare_host_compiler_macros();

/// Says whether a source that has this word may mean something else than it does to NVRTC alone.
bool differs_from_bare_nvrtc(std::string_view word);

}  // namespace kiln::compile
