// What can be seen in CUDA C++ text without a preprocessor. Conditionals are not evaluated, so each function
// finds all that the compiler could meet, and perhaps more.
#pragma once

#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::compile {

/// The text with its comments, raw strings and line continuations turned to spaces, so that offsets hold.
std::string blank_comments(std::string_view text);

/// A place that names another file.
struct IncludeSite {
  bool is_query;  ///< `__has_include(...)`, and not a directive
  bool is_next;   ///< as by `#include_next`

  std::size_t begin;         ///< of the keyword
  std::size_t end;           ///< of the operand, or of a query's closing parenthesis
  std::string_view operand;  ///< within the code
};

/// The sites in order. `code` comes from `blank_comments`. A macro among the `queries` counts as
/// `__has_include`, except where it is defined.
std::vector<IncludeSite> find_includes(std::string_view code,
                                       const std::set<std::string, std::less<>>& queries = {});

struct HeaderName {
  std::string path;
  bool quoted;

  auto operator<=>(const HeaderName&) const = default;
};

/// If `operand` starts with `"path"` or `<path>`.
std::optional<HeaderName> read_header_name(std::string_view operand);

/// What follows each `#define`, to the end of its line.
std::vector<std::string_view> find_definitions(std::string_view code);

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
