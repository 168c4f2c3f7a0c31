#include "compile/syntax/if_expression.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <compare>
#include <cstdint>
#include <string>

#include "core/text.hpp"

namespace kiln::compile {
namespace {

/// The preprocessor's numbers have 64 bits, which are kept unsigned so that overflow is defined.
struct Number {
  std::uint64_t bits = 0;
  bool is_unsigned = false;

  [[nodiscard]] std::int64_t with_sign() const { return static_cast<std::int64_t>(bits); }
};

Number truth(bool holds) {
  return {holds ? 1U : 0U};
}

/// Returns the precedence of a binary operator, from 1 for the loosest, or 0 for any other token.
int precedence_of(std::string_view token) {
  constexpr auto levels = std::to_array<std::string_view>(
      {"|| or", "&& and", "|", "^", "&", "== != not_eq", "< > <= >=", "<< >>", "+ -", "* / %"});
  const auto level = std::ranges::find_if(levels, [&](std::string_view it) { return is_listed(it, token); });
  return level == levels.end() ? 0 : static_cast<int>(level - levels.begin()) + 1;
}

Number read_number(std::string_view token) {
  std::string text = to_lower(token);
  std::erase(text, '\'');
  std::string_view digits = text;
  int base = digits.starts_with('0') ? 8 : 10;
  base = consume(digits, "0x") ? 16 : base;
  base = base == 8 && consume(digits, "0b") ? 2 : base;

  Number number;
  std::from_chars(digits.data(), digits.data() + digits.size(), number.bits, base);
  number.is_unsigned = contains(text, "u") || number.with_sign() < 0;
  return number;
}

Number read_character(std::string_view literal) {
  constexpr std::string_view letters = "abtnvfr";
  literal.remove_prefix(literal.find('\'') + 1);
  if (!consume(literal, "\\") || literal.empty()) {
    return {literal.empty() ? 0U : static_cast<unsigned char>(literal.front())};
  }
  if (const std::size_t index = letters.find(literal.front()); index != npos) {
    return {'\a' + index};
  }
  const bool is_code = is_digit(literal.front()) || literal.front() == 'x';
  return is_code ? read_number('0' + std::string(literal))
                 : Number{static_cast<unsigned char>(literal.front())};
}

Number divide(std::string_view symbol, Number left, Number right, bool is_unsigned) {
  const bool wants_quotient = symbol == "/";
  if (right.bits == 0) {
    return {};
  }
  if (is_unsigned) {
    return {wants_quotient ? left.bits / right.bits : left.bits % right.bits, true};
  }
  if (right.with_sign() == -1) {
    return {wants_quotient ? 0 - left.bits : 0};
  }
  return {static_cast<std::uint64_t>(wants_quotient ? left.with_sign() / right.with_sign()
                                                    : left.with_sign() % right.with_sign())};
}

Number apply_operator(std::string_view symbol, Number left, Number right) {
  const bool is_unsigned = left.is_unsigned || right.is_unsigned;
  const auto order = is_unsigned ? left.bits <=> right.bits : left.with_sign() <=> right.with_sign();
  const std::uint64_t shift = right.bits % 64;
  const std::uint64_t shifted_right =
      left.is_unsigned ? left.bits >> shift : static_cast<std::uint64_t>(left.with_sign() >> shift);

  const auto results = std::to_array<std::pair<std::string_view, Number>>({
      {"|| or", truth(left.bits != 0 || right.bits != 0)},
      {"&& and", truth(left.bits != 0 && right.bits != 0)},
      {"|", {left.bits | right.bits, is_unsigned}},
      {"^", {left.bits ^ right.bits, is_unsigned}},
      {"&", {left.bits & right.bits, is_unsigned}},
      {"==", truth(std::is_eq(order))},
      {"!= not_eq", truth(std::is_neq(order))},
      {"<", truth(std::is_lt(order))},
      {">", truth(std::is_gt(order))},
      {"<=", truth(std::is_lteq(order))},
      {">=", truth(std::is_gteq(order))},
      {"<<", {left.bits << shift, left.is_unsigned}},
      {">>", {shifted_right, left.is_unsigned}},
      {"+", {left.bits + right.bits, is_unsigned}},
      {"-", {left.bits - right.bits, is_unsigned}},
      {"*", {left.bits * right.bits, is_unsigned}},
  });
  const auto result =
      std::ranges::find_if(results, [&](const auto& it) { return is_listed(it.first, symbol); });
  return result != results.end() ? result->second : divide(symbol, left, right, is_unsigned);
}

class IfExpression {
 public:
  explicit IfExpression(std::span<const Token> tokens) : rest_(tokens) {}

  Number read_conditional(int depth) {
    const Number condition = read_binary(1, depth);
    if (depth > deepest || !take("?")) {
      return condition;
    }
    const Number first = read_conditional(depth + 1);
    take(":");
    const Number second = read_conditional(depth + 1);
    return {condition.bits != 0 ? first.bits : second.bits, first.is_unsigned || second.is_unsigned};
  }

 private:
  static constexpr int deepest = 256;

  std::string_view take_any() {
    const std::string_view token = rest_.front().text;
    rest_ = rest_.subspan(1);
    return token;
  }

  bool take(std::string_view token) {
    return !rest_.empty() && rest_.front().text == token && !take_any().empty();
  }

  Number read_binary(int loosest, int depth) {
    Number left = read_unary(depth);
    while (!rest_.empty() && precedence_of(rest_.front().text) >= loosest) {
      const std::string_view symbol = take_any();
      left = apply_operator(symbol, left, read_binary(precedence_of(symbol) + 1, depth));
    }
    return left;
  }

  Number read_unary(int depth) {
    if (rest_.empty() || depth > deepest) {
      return {};
    }

    const std::string_view token = take_any();
    if (token == "(") {
      const Number inner = read_conditional(depth + 1);
      take(")");
      return inner;
    }
    if (is_listed("! not + - ~", token)) {
      const Number operand = read_unary(depth + 1);
      if (token == "~") {
        return {~operand.bits, operand.is_unsigned};
      }
      return apply_operator(token == "+" || token == "-" ? token : "==", {}, operand);
    }
    if (is_digit(token.front())) {
      return read_number(token);
    }
    return token.ends_with('\'') ? read_character(token) : truth(token == "true");
  }

  std::span<const Token> rest_;
};

}  // namespace

bool evaluate_if_expression(std::span<const Token> tokens) {
  return IfExpression(tokens).read_conditional(0).bits != 0;
}

}  // namespace kiln::compile
