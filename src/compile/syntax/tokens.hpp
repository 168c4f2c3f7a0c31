// The lexer that every reader of C++ text shares. Its input must have no comments, and its results are views
// of that input.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::compile {

/// Returns the token that `text` starts with: an identifier, a number, a literal, "##" or one character.
std::string_view first_token(std::string_view text);

/// Returns the token that `text` starts with as the preprocessor sees it. Unlike `first_token`, it keeps an
/// operator such as "->" or "<<<", an exponent's sign and a literal's prefix in one piece.
std::string_view first_whole_token(std::string_view text);

/// Returns the tokens of `text`, without the white space between them.
std::vector<std::string_view> tokenize(std::string_view text);

/// Returns the tokens of `text` that are identifiers or numbers.
std::vector<std::string_view> find_words(std::string_view text);

/// Says whether a token is an identifier or a number, and not a literal with a prefix.
bool is_word(std::string_view token);

/// Says whether a token is a string or character literal.
bool is_literal(std::string_view token);

/// These return the identifier that `text` starts or ends with, or "".
std::string_view leading_word(std::string_view text);
std::string_view trailing_word(std::string_view text);

/// These return what precedes or follows `part`, which must be a view of `text`.
std::string_view text_before(std::string_view text, std::string_view part);
std::string_view text_after(std::string_view text, std::string_view part);

/// Returns the parenthesis that `text` starts with, after any white space, and all up to the one that closes
/// it. Returns "" if there is no such pair.
std::string_view leading_parentheses(std::string_view text);

/// Returns the trimmed text between a pair of parentheses.
std::string_view inside_parentheses(std::string_view pair);

/// Splits `text` at each `separator` that stands outside brackets. `openers` and `closers` list the brackets.
std::vector<std::string_view> split_outside(std::string_view text, std::string_view separator,
                                            std::string_view openers = "(", std::string_view closers = ")");

std::string without_spaces(std::string_view text);

}  // namespace kiln::compile
