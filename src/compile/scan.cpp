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

/// What stands between the start of the line and `at`.
std::string_view line_before(std::string_view code, std::size_t at) {
  const std::size_t line = code.rfind('\n', at) + 1;
  return trim(code.substr(line, at - line));
}

bool follows_hash(std::string_view code, std::size_t at) {
  return line_before(code, at) == "#" || line_before(code, at) == "%:";
}

std::string_view rest_of_line(std::string_view code, std::size_t at) {
  return code.substr(at, code.find('\n', at) - at);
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

std::optional<IncludeSite> read_query(std::string_view code, std::size_t begin, std::string_view word) {
  const std::size_t open = skip(code, begin + word.size(), " \t");
  const std::string_view line = rest_of_line(code, open);
  const std::size_t close = line.starts_with('(') ? closing_parenthesis(line, 0) : npos;
  if (close == npos || !line_before(code, begin).starts_with('#') ||
      line_before(code, begin).ends_with("define")) {
    return std::nullopt;
  }
  return IncludeSite{true, word == "__has_include_next", begin, open + close + 1,
                     trim(line.substr(1, close - 1))};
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

std::vector<IncludeSite> find_includes(std::string_view code,
                                       const std::set<std::string, std::less<>>& queries) {
  std::vector<IncludeSite> sites;
  for (const std::string_view word : {"include", "include_next"}) {
    for (std::size_t at = find_word(code, word); at != npos; at = find_word(code, word, at + 1)) {
      const std::string_view operand = trim(rest_of_line(code, at + word.size()));
      if (follows_hash(code, at) && !operand.empty()) {
        const auto end = static_cast<std::size_t>(operand.data() - code.data()) + operand.size();
        sites.push_back({false, word != "include", at, end, operand});
      }
    }
  }

  std::vector<std::string_view> words = {"__has_include", "__has_include_next"};
  words.insert(words.end(), queries.begin(), queries.end());
  for (const std::string_view word : words) {
    for (std::size_t at = find_word(code, word); at != npos; at = find_word(code, word, at + 1)) {
      if (const auto site = read_query(code, at, word)) {
        sites.push_back(*site);
      }
    }
  }

  // One that lies within another is part of its operand.
  std::ranges::sort(sites, {}, &IncludeSite::begin);
  std::vector<IncludeSite> outermost;
  for (const IncludeSite& site : sites) {
    if (outermost.empty() || site.begin >= outermost.back().end) {
      outermost.push_back(site);
    }
  }
  return outermost;
}

std::optional<HeaderName> read_header_name(std::string_view operand) {
  const bool quoted = operand.starts_with('"');
  const std::size_t close = quoted || operand.starts_with('<') ? operand.find(quoted ? '"' : '>', 1) : npos;
  if (close == npos || close == 1) {
    return std::nullopt;
  }
  return HeaderName{std::string(operand.substr(1, close - 1)), quoted};
}

std::vector<std::string_view> find_definitions(std::string_view code) {
  constexpr std::string_view keyword = "define";
  std::vector<std::string_view> definitions;
  for (std::size_t at = find_word(code, keyword); at != npos; at = find_word(code, keyword, at + 1)) {
    if (follows_hash(code, at)) {
      definitions.push_back(trim(rest_of_line(code, at + keyword.size())));
    }
  }
  return definitions;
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
