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
  enum class Form {
    directive,    ///< #include "name"; the span is the name with its delimiters
    has_include,  ///< __has_include("name"); the span is the whole expression
    computed,     ///< #include MACRO; the span is the word `include`
  };

  Form form;
  std::size_t begin;
  std::size_t end;
  std::string name;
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
