#include "compile/scan.hpp"

#include <algorithm>
#include <optional>

#include "core/text.hpp"

namespace kiln::compile {
namespace {

std::size_t skip(std::string_view text, std::size_t at, std::string_view characters) {
  return std::min(text.find_first_not_of(characters, at), text.size());
}

std::size_t after(std::string_view text, std::size_t from, std::string_view closer) {
  const std::size_t found = text.find(closer, from);
  return found == npos ? text.size() : found + closer.size();
}

std::string_view word_ending_at(std::string_view text, std::size_t end) {
  std::size_t begin = end;
  while (begin > 0 && is_word_character(text[begin - 1])) {
    --begin;
  }
  return text.substr(begin, end - begin);
}

std::size_t end_of_line_comment(std::string_view text, std::size_t at) {
  std::size_t end = text.find('\n', at);
  while (end != npos && text[end - 1] == '\\') {
    end = text.find('\n', end + 1);
  }
  return std::min(end, text.size());
}

/// A literal also ends with its line, as a lone apostrophe in `#error` or `#if 0` text does.
std::size_t end_of_literal(std::string_view text, std::size_t open) {
  std::size_t at = open + 1;
  while (at < text.size() && text[at] != text[open] && text[at] != '\n') {
    at += text[at] == '\\' ? 2 : 1;
  }
  return std::min(at + 1, text.size());
}

std::optional<std::size_t> end_of_raw_string(std::string_view text, std::size_t quote) {
  const std::string_view prefix = word_ending_at(text, quote);
  const bool raw = prefix == "R" || prefix == "LR" || prefix == "uR" || prefix == "UR" || prefix == "u8R";
  const std::size_t open = raw ? text.find_first_of("(\n", quote) : npos;
  if (open == npos || text[open] != '(') {
    return std::nullopt;
  }
  return after(text, open, ')' + std::string(text.substr(quote + 1, open - quote - 1)) + '"');
}

bool is_digit_separator(std::string_view text, std::size_t apostrophe) {
  const std::string_view word = word_ending_at(text, apostrophe);
  return !word.empty() && word != "L" && word != "u" && word != "U" && word != "u8";
}

/// Fills in the site's name, if `"name"` or `<name>` starts at `open`.
void read_header_name(std::string_view code, std::size_t open, IncludeSite& site) {
  if (open >= code.size() || (code[open] != '"' && code[open] != '<')) {
    return;
  }
  site.quoted = code[open] == '"';
  const std::size_t close = code.find_first_of(site.quoted ? "\"\n" : ">\n", open + 1);
  if (close != npos && code[close] != '\n' && close > open + 1) {
    site.name = code.substr(open + 1, close - open - 1);
    site.end = site.is_query ? after(code, close, ")") : close + 1;
  }
}

/// Whether only a `#` stands between the start of the line and `at`.
bool follows_hash(std::string_view code, std::size_t at) {
  const std::size_t line = code.rfind('\n', at) + 1;
  const std::string_view lead = trim(code.substr(line, at - line));
  return lead == "#" || lead == "%:";
}

/// The index of the bracket that closes the one at `open`, or npos.
std::size_t closing_parenthesis(std::string_view code, std::size_t open) {
  int depth = 0;
  for (std::size_t at = open; at < code.size(); ++at) {
    depth += static_cast<int>(code[at] == '(') - static_cast<int>(code[at] == ')');
    if (depth == 0) {
      return at;
    }
  }
  return npos;
}

/// Reads on from `__global__` to the first name with a parameter list that is not an attribute.
std::optional<KernelDeclaration> read_declaration(std::string_view code, std::size_t keyword) {
  std::size_t open = code.find_first_of("(;{#", keyword);
  while (open != npos && code[open] == '(') {
    const std::size_t close = closing_parenthesis(code, open);
    if (close == npos) {
      break;
    }

    const std::size_t next = skip(code, close + 1, whitespace);
    if (next < code.size() && (code[next] == '{' || code[next] == ';')) {
      const std::string_view name = word_ending_at(code, code.find_last_not_of(whitespace, open - 1) + 1);
      const std::size_t statement = code.find_last_of(";{}", keyword) + 1;
      const bool is_template = find_word(code.substr(statement, keyword - statement), "template") != npos;
      if (name.empty()) {
        break;
      }
      return KernelDeclaration{std::string(name), split_parameters(code.substr(open + 1, close - open - 1)),
                               is_template};
    }
    open = code.find_first_of("(;{#", next);
  }
  return std::nullopt;
}

}  // namespace

std::string blank_comments(std::string_view text) {
  std::string code(text);
  const auto blank = [&](std::size_t begin, std::size_t end) {
    code.replace(begin, end - begin, end - begin, ' ');
    return end;
  };

  std::size_t at = 0;
  while (at < text.size()) {
    const char c = text[at];
    const char next = at + 1 < text.size() ? text[at + 1] : '\0';
    if (c == '/' && next == '/') {
      at = blank(at, end_of_line_comment(text, at));
    } else if (c == '/' && next == '*') {
      at = blank(at, after(text, at + 2, "*/"));
    } else if (c == '\\' && next == '\n') {
      at = blank(at, at + 2);
    } else if (c == '"') {
      const auto raw_end = end_of_raw_string(text, at);
      at = raw_end ? blank(at, *raw_end) : end_of_literal(text, at);
    } else if (c == '\'' && !is_digit_separator(text, at)) {
      at = end_of_literal(text, at);
    } else {
      ++at;
    }
  }
  return code;
}

std::vector<IncludeSite> find_includes(std::string_view code) {
  constexpr std::string_view keyword = "include";
  constexpr std::string_view blanks = " \t";
  std::vector<IncludeSite> sites;

  std::size_t end = 0;
  for (std::size_t at = code.find(keyword); at != npos; at = code.find(keyword, end)) {
    for (end = at; end < code.size() && is_word_character(code[end]);) {
      ++end;
    }
    const std::string_view word = word_ending_at(code, end);
    const std::size_t operand = skip(code, end, blanks);

    const bool is_directive = (word == "include" || word == "include_next") && follows_hash(code, at);
    const bool is_query =
        (word == "__has_include" || word == "__has_include_next") && code.substr(operand).starts_with('(');
    if (is_directive || is_query) {
      IncludeSite& site = sites.emplace_back(IncludeSite{is_query, end - word.size(), end, {}, false});
      if (word.ends_with(keyword)) {
        read_header_name(code, is_query ? skip(code, operand + 1, blanks) : operand, site);
      }
      end = site.end;
    }
  }
  return sites;
}

std::vector<KernelDeclaration> find_kernel_declarations(std::string_view code) {
  constexpr std::string_view keyword = "__global__";
  std::vector<KernelDeclaration> declarations;
  for (std::size_t at = find_word(code, keyword); at != npos; at = find_word(code, keyword, at + 1)) {
    if (auto declaration = read_declaration(code, at)) {
      declarations.push_back(std::move(*declaration));
    }
  }
  return declarations;
}

std::vector<std::string> split_parameters(std::string_view list) {
  if (trim(list).empty() || trim(list) == "void") {
    return {};
  }

  std::vector<std::string> parameters;
  std::size_t begin = 0;
  int depth = 0;
  for (std::size_t at = 0; at <= list.size(); ++at) {
    if (at == list.size() || (list[at] == ',' && depth == 0)) {
      parameters.emplace_back(trim(list.substr(begin, at - begin)));
      begin = at + 1;
    } else {
      depth += static_cast<int>(contains("(<[{", list.substr(at, 1)));
      depth -= static_cast<int>(contains(")>]}", list.substr(at, 1)));
    }
  }
  return parameters;
}

}  // namespace kiln::compile
