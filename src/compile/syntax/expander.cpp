#include "compile/syntax/expander.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "compile/syntax/tokens.hpp"
#include "core/text.hpp"

namespace kiln::compile {
namespace {

constexpr std::size_t characters_per_step = 32;

/// Arguments are expanded by recursion, on the caller's stack.
constexpr int deepest_argument = 200;

/// Says whether the next token is the operand of a `defined` at the end of `output`.
bool awaits_tested_macro(const Tokens& output) {
  const auto is = [&](std::size_t back, std::string_view text) {
    return output.size() >= back && output[output.size() - back].text == text;
  };
  return is(1, "defined") || (is(1, "(") && is(2, "defined"));
}

/// Returns the index of the parenthesis that closes the one at `open`, or else the last index.
std::size_t closing_parenthesis(std::span<const Token> tokens, std::size_t open) {
  for (int depth = 0; open + 1 < tokens.size(); ++open) {
    depth += static_cast<int>(tokens[open].text == "(") - static_cast<int>(tokens[open].text == ")");
    if (depth == 0) {
      break;
    }
  }
  return open;
}

bool is_at(std::span<const Token> body, std::size_t index, std::string_view text) {
  return index < body.size() && body[index].text == text;
}

bool starts_option(const MacroDefinition& macro, std::span<const Token> body, std::size_t index) {
  return macro.is_variadic && is_at(body, index, "__VA_OPT__") && is_at(body, index + 1, "(") &&
         index + 2 < body.size();
}

bool is_pasted_to_comma(std::span<const Token> body, std::size_t index) {
  return is_at(body, index - 1, "##") && is_at(body, index - 2, ",");
}

/// Says whether a space goes before what takes the token's place.
bool has_space_before(std::span<const Token> body, std::size_t index) {
  return !is_at(body, index - 1, "##") && body[is_at(body, index - 1, "#") ? index - 1 : index].follows_space;
}

}  // namespace

Tokens read_tokens(std::string_view text) {
  Tokens tokens;
  for (std::size_t at = text.find_first_not_of(whitespace); at != npos;
       at = text.find_first_not_of(whitespace)) {
    tokens.push_back({.text = first_whole_token(text.substr(at)), .follows_space = at > 0});
    text.remove_prefix(at + tokens.back().text.size());
  }
  return tokens;
}

std::string spell(std::span<const Token> tokens) {
  std::string text;
  for (const Token& token : tokens) {
    text.append(token.follows_space && !text.empty() ? " " : "").append(token.text);
  }
  return text;
}

Tokens Expander::expand(Tokens input, const MoreTokens& more) {
  return expand_nested(std::move(input), more, 0);
}

Tokens Expander::expand_condition(Tokens input) {
  is_in_condition_ = true;
  Tokens output = expand(std::move(input));
  is_in_condition_ = false;
  return output;
}

bool Expander::spend_on(std::string_view text) {
  steps_left_ -= std::min(steps_left_, 1 + text.size() / characters_per_step);
  return steps_left_ > 0;
}

Tokens Expander::expand_nested(Tokens tokens, const MoreTokens& more, int depth) {
  steps_left_ = depth > deepest_argument ? 0 : steps_left_;
  std::ranges::reverse(tokens);
  Input input{std::move(tokens), more};

  Tokens output;
  while (has_next(input)) {
    const Token name = take_next(input);
    const bool may_expand =
        !name.is_disabled && is_word(name.text) && !(is_in_condition_ && awaits_tested_macro(output));
    const MacroDefinition* const macro = may_expand ? lookup_(name.text) : nullptr;
    if (macro == nullptr || (macro->takes_arguments && !take_parenthesis(input))) {
      output.push_back(name);
      continue;
    }

    spend_on(macro->body);
    Tokens result = substitute(*macro, read_tokens(macro->body), take_arguments(*macro, input), depth);
    if (!result.empty()) {
      result.front().follows_space = name.follows_space;
    }
    active_.insert(name.text);
    input.reversed.push_back({.text = name.text, .ends_macro = true});
    input.reversed.insert(input.reversed.end(), result.rbegin(), result.rend());
  }
  return output;
}

/// Returns whether a token is next, once the ends of macros that lie before it are passed.
bool Expander::has_next(Input& input) {
  while (!input.reversed.empty() && input.reversed.back().ends_macro) {
    active_.erase(input.reversed.back().text);
    input.reversed.pop_back();
  }
  return !input.reversed.empty() && steps_left_ > 0;
}

Token Expander::take_next(Input& input) {
  Token token = input.reversed.back();
  input.reversed.pop_back();
  token.is_disabled = token.is_disabled || (is_word(token.text) && active_.contains(token.text));
  spend_on(token.text);
  return token;
}

bool Expander::take_parenthesis(Input& input) {
  if (!has_next(input)) {
    return input.more && steps_left_ > 0 && input.more(true);
  }
  const bool opens = input.reversed.back().text == "(";
  if (opens) {
    take_next(input);
  }
  return opens;
}

/// Takes the rest of a call whose parenthesis is open, and returns an argument for each parameter.
std::vector<Tokens> Expander::take_arguments(const MacroDefinition& macro, Input& input) {
  if (!macro.takes_arguments) {
    return {};
  }
  const auto next = [&] {
    if (has_next(input)) {
      return std::optional(take_next(input));
    }
    return input.more && steps_left_ > 0 ? input.more(false) : std::nullopt;
  };

  std::vector<Tokens> arguments(1);
  for (int depth = 0; const std::optional<Token> token = next();) {
    depth += static_cast<int>(token->text == "(") - static_cast<int>(token->text == ")");
    if (depth < 0) {
      break;
    }
    const bool takes_the_rest = macro.is_variadic && arguments.size() == macro.parameters.size();
    if (token->text == "," && depth == 0 && !takes_the_rest) {
      arguments.emplace_back();
    } else {
      arguments.back().push_back(*token);
    }
  }
  arguments.resize(macro.parameters.size());
  return arguments;
}

Tokens Expander::substitute(const MacroDefinition& macro, std::span<const Token> body,
                            const std::vector<Tokens>& arguments, int depth) {
  steps_left_ = depth > deepest_argument ? 0 : steps_left_;
  const auto is = [&](std::size_t i, std::string_view text) { return is_at(body, i, text); };
  std::vector<std::optional<Tokens>> expanded(arguments.size());
  Tokens result;
  bool has_left_side = false;  // A `##` after an empty argument has nothing to paste to.
  for (std::size_t i = 0; i < body.size() && spend_on(body[i].text); ++i) {
    if (is(i, "##") || (is(i, "#") && macro.takes_arguments)) {
      continue;
    }

    Tokens part = {body[i]};
    bool is_pasted = is(i - 1, "##");
    const bool follows_space = has_space_before(body, i);
    const auto index = static_cast<std::size_t>(std::ranges::find(macro.parameters, body[i].text) -
                                                macro.parameters.begin());
    if (starts_option(macro, body, i)) {
      const std::size_t close = closing_parenthesis(body, i + 1);
      part = substitute(macro, body.subspan(i + 2, arguments.back().empty() ? 0 : close - i - 2), arguments,
                        depth + 1);
      i = close;
    } else if (index < arguments.size() && is(i - 1, "#")) {
      part = {stringize(arguments[index])};
    } else if (index < arguments.size() && (is_pasted || is(i + 1, "##"))) {
      part = arguments[index];

      // In `, ## __VA_ARGS__` nothing is pasted, and the comma goes if there are no arguments.
      if (index + 1 == arguments.size() && macro.is_variadic && is_pasted_to_comma(body, i) &&
          !result.empty()) {
        is_pasted = false;
        result.resize(result.size() - static_cast<std::size_t>(part.empty()));
      }
    } else if (index < arguments.size()) {
      part = expand_once(arguments[index], expanded[index], depth + 1);
    }

    const bool is_empty = part.empty();
    append(result, std::move(part), is_pasted && has_left_side, follows_space);
    has_left_side = !is_empty || (is_pasted && has_left_side);
  }
  return result;
}

/// An argument is expanded once, however often it is used, so that a `__COUNTER__` in it has one number.
const Tokens& Expander::expand_once(const Tokens& argument, std::optional<Tokens>& expanded, int depth) {
  return expanded ? *expanded : expanded.emplace(expand_nested(argument, {}, depth));
}

Token Expander::stringize(Tokens argument) {
  for (Token& token : argument) {
    token.text = renaming_.undo(token.text);
  }
  const std::string text = replace_all(replace_all(spell(argument), "\\", "\\\\"), "\"", "\\\"");
  spend_on(text);
  return {made_texts_.emplace_back('"' + text + '"')};
}

void Expander::append(Tokens& whole, Tokens part, bool is_pasted, bool follows_space) {
  if (part.empty()) {
    return;
  }
  steps_left_ -= std::min(steps_left_, part.size() - 1);
  part.front().follows_space = follows_space;
  if (is_pasted) {
    Token& left = whole.back();
    left.text = made_texts_.emplace_back(
        renaming_.redo(std::string(renaming_.undo(left.text)).append(renaming_.undo(part.front().text))));
    left.is_disabled = false;
    spend_on(left.text);
  }
  whole.insert(whole.end(), part.begin() + (is_pasted ? 1 : 0), part.end());
}

}  // namespace kiln::compile
