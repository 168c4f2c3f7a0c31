// What can be seen in CUDA C++ text without a preprocessor. Conditionals are not evaluated, so each function
// finds all that the compiler could meet, and perhaps more.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::compile {

/// The text with its comments, raw strings and line continuations turned to spaces, so that offsets hold.
std::string blank_comments(std::string_view text);

/// A place that names another file.
struct IncludeSite {
  bool is_query;  ///< `__has_include(...)`, and not a directive

  /// From the keyword to the end of the name or query, or just the keyword if the name is not spelled out.
  std::size_t begin;
  std::size_t end;

  std::string name;  ///< empty if it comes from a macro, or is to be looked up as by `#include_next`
  bool quoted;
};

/// The sites in order. `code` comes from `blank_comments`.
std::vector<IncludeSite> find_includes(std::string_view code);

struct KernelDeclaration {
  std::string name;  ///< unqualified
  std::vector<std::string> parameters;
  bool is_template;
};

/// The `__global__` functions that are spelled out, as opposed to made by macros.
std::vector<KernelDeclaration> find_kernel_declarations(std::string_view code);

/// Splits a parameter list at its outermost commas.
std::vector<std::string> split_parameters(std::string_view list);

}  // namespace kiln::compile
