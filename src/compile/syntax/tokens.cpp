#include "compile/syntax/tokens.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace kiln::compile {
namespace {

/// A literal also ends with its line, because `#error` and `#if 0` text may have a lone apostrophe.
std::size_t literal_length(std::string_view text) {
  std::size_t at = 1;
  while (at < text.size() && text[at] != text.front() && text[at] != '\n') {
    at += text[at] == '\\' ? 2 : 1;
  }
  return at + 1;
}

/// A number includes its points, and the apostrophes that separate its digits.
std::size_t number_length(std::string_view text) {
  const auto is_word_at = [&](std::size_t i) { return i < text.size() && is_word_character(text[i]); };
  std::size_t at = 0;
  while (at < text.size() &&
         (is_word_at(at) || text[at] == '.' || (text[at] == '\'' && is_word_at(at + 1)))) {
    ++at;
  }
  return at;
}

std::size_t operator_length(std::string_view text) {
  const char first = text.front();
  const char second = text.size() > 1 ? text[1] : ' ';
  if (second != first && second != '=' && second != '>') {
    return 1;
  }
  if (is_listed("<<< <<= >>= <=> ...", text.substr(0, 3))) {
    return 3;
  }
  return is_listed(":: -> ## == != <= >= && || << >> ++ -- += -= *= /= %= &= |= ^=", text.substr(0, 2)) ? 2
                                                                                                        : 1;
}

}  // namespace

std::string_view first_whole_token(std::string_view text) {
  const auto is_at = [&](std::size_t i, std::string_view any) {
    return i < text.size() && any.find(text[i]) != npos;
  };

  std::size_t size = 0;
  if (is_digit(text.front()) || (text.front() == '.' && text.size() > 1 && is_digit(text[1]))) {
    size = number_length(text);
    while (is_at(size, "+-") && is_at(size - 1, "eEpP")) {
      size += 1 + number_length(text.substr(size + 1));
    }
  } else if (is_word_character(text.front())) {
    size = leading_word(text).size();
    if (is_at(size, "\"'") && is_listed("L u U u8 R LR uR UR u8R", text.substr(0, size))) {
      size += literal_length(text.substr(size));
    }
  } else {
    size = is_literal(text) ? literal_length(text) : operator_length(text);
  }
  return text.substr(0, size);
}

std::string_view first_token(std::string_view text) {
  if (!text.empty() && is_word_character(text.front())) {
    return is_digit(text.front()) ? text.substr(0, number_length(text)) : leading_word(text);
  }
  if (is_literal(text)) {
    return text.substr(0, literal_length(text));
  }
  return text.substr(0, text.starts_with("##") ? 2 : 1);
}

std::vector<std::string_view> tokenize(std::string_view text) {
  std::vector<std::string_view> tokens;
  while (!text.empty()) {
    const char c = text.front();
    const bool is_space = c == ' ' || (c >= '\t' && c <= '\r');
    text.remove_prefix(is_space ? 1 : tokens.emplace_back(first_token(text)).size());
  }
  return tokens;
}

std::vector<std::string_view> find_words(std::string_view text) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    const std::string_view token = first_token(text);
    if (is_word(token)) {
      words.push_back(token);
    }
    text.remove_prefix(token.size());
  }
  return words;
}

bool is_word(std::string_view token) {
  return !token.empty() && is_word_character(token.front()) && token.back() != '"' && token.back() != '\'';
}

bool is_literal(std::string_view token) {
  return token.starts_with('"') || token.starts_with('\'');
}

std::string_view leading_word(std::string_view text) {
  return {text.begin(), std::ranges::find_if_not(text, [](char c) { return is_word_character(c); })};
}

std::string_view trailing_word(std::string_view text) {
  return {std::ranges::find_if_not(text.rbegin(), text.rend(), is_word_character).base(), text.end()};
}

std::string_view text_before(std::string_view text, std::string_view part) {
  return text.substr(0, static_cast<std::size_t>(part.data() - text.data()));
}

std::string_view text_after(std::string_view text, std::string_view part) {
  return text.substr(text_before(text, part).size() + part.size());
}

std::string_view leading_parentheses(std::string_view text) {
  text = trim(text);
  int depth = 0;
  for (std::size_t at = 0; at < text.size() && text.front() == '('; ++at) {
    depth += static_cast<int>(text[at] == '(') - static_cast<int>(text[at] == ')');
    if (depth == 0) {
      return text.substr(0, at + 1);
    }
  }
  return {};
}

std::string_view inside_parentheses(std::string_view pair) {
  return trim(pair.substr(1, pair.size() - 2));
}

std::vector<std::string_view> split_outside(std::string_view text, std::string_view separator,
                                            std::string_view openers, std::string_view closers) {
  std::vector<std::string_view> parts;
  std::size_t begin = 0;
  int depth = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    depth +=
        static_cast<int>(openers.find(text[at]) != npos) - static_cast<int>(closers.find(text[at]) != npos);
    if (depth == 0 && at >= begin && text.substr(at).starts_with(separator)) {
      parts.push_back(text.substr(begin, at - begin));
      begin = at + separator.size();
    }
  }
  parts.push_back(text.substr(begin));
  return parts;
}

std::string without_spaces(std::string_view text) {
  std::string bare(text);
  std::erase_if(bare, [](char c) { return c == ' ' || c == '\t'; });
  return bare;
}

}  // namespace kiln::compile
