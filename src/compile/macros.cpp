#include "compile/macros.hpp"

#include <algorithm>
#include <iterator>
#include <span>
#include <utility>

#include "core/text.hpp"

namespace kiln::compile {
namespace {

using Token = Macros::Token;
using Tokens = std::vector<Token>;

// A header's name takes a few steps. Past these bounds it is missed, which the compiler reports.
constexpr int most_expansions = 2000;
constexpr std::size_t most_tokens = 1000;

std::size_t token_length(std::string_view text) {
  if (text.starts_with("##")) {
    return 2;
  }
  if (text.starts_with('"')) {
    return std::min(text.find('"', 1), text.size() - 1) + 1;
  }
  const auto word =
      static_cast<std::size_t>(std::ranges::find_if_not(text, is_word_character) - text.begin());
  return std::max<std::size_t>(word, 1);
}

Tokens tokenise(std::string_view text) {
  Tokens tokens;
  for (std::size_t at = text.find_first_not_of(whitespace); at != npos;
       at = text.find_first_not_of(whitespace)) {
    text.remove_prefix(at);
    tokens.push_back({std::string(text.substr(0, token_length(text))), at > 0});
    text.remove_prefix(tokens.back().text.size());
  }
  return tokens;
}

std::string spell(std::span<const Token> tokens) {
  std::string text;
  for (const Token& token : tokens) {
    text += token.follows_space && !text.empty() ? ' ' + token.text : token.text;
  }
  return text;
}

/// Expands with one definition of each macro, and steps through all such choices.
class Expander {
 public:
  explicit Expander(const Macros::Table& table) : table_(table) {}

  // NOLINTNEXTLINE(misc-no-recursion): into arguments, and no deeper than `most_tokens`
  Tokens expand(Tokens input) {
    Tokens output;
    while (!input.empty() && ++tokens_ < most_tokens) {
      Token name = std::move(input.front());
      input.erase(input.begin());
      const Macros::Definition* const macro = name.spent.contains(name.text) ? nullptr : choose(name.text);
      if (macro == nullptr || (macro->takes_arguments && (input.empty() || input.front().text != "("))) {
        output.push_back(std::move(name));
        continue;
      }

      Tokens result =
          substitute(*macro, macro->takes_arguments ? take_arguments(*macro, input) : std::vector<Tokens>());
      for (Token& token : result) {
        token.spent.insert(name.spent.begin(), name.spent.end());
        token.spent.insert(name.text);
      }
      splice(input, 0, std::move(result), name.follows_space);
    }
    return output;
  }

  /// False when all choices have been tried.
  bool advance() {
    tokens_ = 0;
    while (!choices_.empty() && ++choices_.back().index > choices_.back().definitions->size()) {
      choices_.pop_back();
    }
    return !choices_.empty();
  }

 private:
  struct Choice {
    const std::vector<Macros::Definition>* definitions;
    std::size_t index = 0;  ///< one past the last stands for undefined
  };

  const Macros::Definition* choose(const std::string& name) {
    const auto known = table_.find(name);
    if (known == table_.end()) {
      return nullptr;
    }
    const auto made = std::ranges::find(choices_, &known->second, &Choice::definitions);
    const std::size_t index =
        made != choices_.end() ? made->index : choices_.emplace_back(Choice{&known->second}).index;
    return index < known->second.size() ? &known->second[index] : nullptr;
  }

  static void splice(Tokens& whole, std::size_t at, Tokens part, bool follows_space) {
    if (!part.empty()) {
      part.front().follows_space = follows_space;
    }
    whole.insert(whole.begin() + static_cast<std::ptrdiff_t>(at), part.begin(), part.end());
  }

  /// One for each parameter. `input` starts with their parenthesis.
  static std::vector<Tokens> take_arguments(const Macros::Definition& macro, Tokens& input) {
    std::vector<Tokens> arguments(1);
    auto token = input.begin() + 1;
    for (int depth = 0; token != input.end() && (depth > 0 || token->text != ")"); ++token) {
      depth += static_cast<int>(token->text == "(") - static_cast<int>(token->text == ")");
      const bool takes_the_rest = macro.is_variadic && arguments.size() == macro.parameters.size();
      if (token->text == "," && depth == 0 && !takes_the_rest) {
        arguments.emplace_back();
      } else {
        arguments.back().push_back(*token);
      }
    }
    input.erase(input.begin(), token == input.end() ? token : token + 1);
    arguments.resize(macro.parameters.size());
    return arguments;
  }

  // NOLINTNEXTLINE(misc-no-recursion)
  Tokens substitute(const Macros::Definition& macro, const std::vector<Tokens>& arguments) {
    const auto is = [&](std::size_t i, std::string_view text) {
      return i < macro.body.size() && macro.body[i].text == text;
    };

    Tokens result;
    bool has_left_side = false;  // for a paste
    for (std::size_t i = 0; i < macro.body.size() && result.size() < most_tokens; ++i) {
      if (is(i, "##") || (is(i, "#") && macro.takes_arguments)) {
        continue;
      }

      Tokens part = {macro.body[i]};
      const bool is_pasted = is(i - 1, "##");
      if (const auto parameter = std::ranges::find(macro.parameters, part.front().text);
          parameter != macro.parameters.end()) {
        part = arguments[static_cast<std::size_t>(parameter - macro.parameters.begin())];
        if (is(i - 1, "#")) {
          part = {{'"' + spell(part) + '"'}};
        } else if (!is_pasted && !is(i + 1, "##")) {
          part = expand(std::move(part));
        }
      }

      const bool is_empty = part.empty();
      if (is_pasted && has_left_side && !is_empty) {
        result.back().text += part.front().text;
        result.insert(result.end(), part.begin() + 1, part.end());
      } else {
        splice(result, result.size(), std::move(part), macro.body[i].follows_space && !is_pasted);
      }
      has_left_side = !is_empty || (is_pasted && has_left_side);
    }
    return result;
  }

  const Macros::Table& table_;
  std::vector<Choice> choices_;  // in the order in which the macros are met
  std::size_t tokens_ = 0;
};

}  // namespace

void Macros::define(std::string_view text) {
  const std::string_view name = text.substr(0, token_length(text));
  text.remove_prefix(name.size());

  Definition definition;
  if (const std::size_t close = text.find(')'); text.starts_with('(') && close != npos) {
    definition.takes_arguments = true;
    for (const std::string_view parameter : split(text.substr(1, close - 1), ", \t")) {
      definition.is_variadic = parameter.ends_with("...");
      definition.parameters.emplace_back(parameter == "..." ? "__VA_ARGS__"
                                                            : parameter.substr(0, parameter.find('.')));
    }
    text.remove_prefix(close + 1);
  }
  definition.body = tokenise(trim(text));

  if (std::vector<Definition>& known = table_[std::string(name)];
      std::ranges::count(known, definition) == 0) {
    known.push_back(std::move(definition));
  }
}

std::set<HeaderName> Macros::header_names(std::string_view operand) const {
  std::set<HeaderName> names;
  Expander expander(table_);
  int expansions = 0;
  do {
    if (auto name = read_header_name(spell(expander.expand(tokenise(operand))))) {
      names.insert(std::move(*name));
    }
  } while (expander.advance() && ++expansions < most_expansions);
  return names;
}

std::set<std::string, std::less<>> Macros::queries() const {
  const auto is_query = [](const Definition& it) {
    const std::string body = spell(it.body);
    std::vector<std::string_view> words = {"__has_include"};
    words.insert(words.end(), it.parameters.begin(), it.parameters.end());
    return split(body, "() ") == words;
  };

  std::set<std::string, std::less<>> names;
  for (const auto& [name, definitions] : table_) {
    if (std::ranges::any_of(definitions, is_query)) {
      names.insert(name);
    }
  }
  return names;
}

}  // namespace kiln::compile
