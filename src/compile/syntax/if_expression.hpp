#pragma once

#include <span>

#include "compile/syntax/expander.hpp"

namespace kiln::compile {

/// Says whether the expression of an `#if` holds. Its macros and each `defined` must have been replaced. A
/// word counts as 0, and so does a malformed part, which the compiler will report.
bool evaluate_if_expression(std::span<const Token> tokens);

}  // namespace kiln::compile
