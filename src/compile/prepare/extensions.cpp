#include "compile/prepare/extensions.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "core/format.hpp"
#include "core/text.hpp"

namespace kiln::compile {
namespace {

/// Where a rewrite would change the meaning, one of these makes NVRTC's error say why.
constexpr const char* jump_refusal =
    R"(static_assert(false, "kiln cannot leave a statement expression by return or goto");)";
constexpr const char* name_refusal =
    R"(static_assert(false, "kiln cannot give __func__ to a GNU expression with a lambda or class in it");)";
constexpr const char* pop_refusal = R"(static_assert(false, "kiln takes pop_macro only as a #pragma");)";

/// NVRTC reports a longer operand of `?:` as an error.
constexpr std::size_t longest_operand = 1024;

constexpr std::string_view assignments = "= += -= *= /= %= &= |= ^= <<= >>=";

class Extensions {
 public:
  Extensions(const TranslationUnit& unit, const Brackets& brackets, TokenEdits& edits)
      : unit_(unit), brackets_(brackets), edits_(edits) {}

  bool rewrite_all() {
    bool has_designator = false;
    for (std::size_t i = 0; i < unit_.tokens.size(); ++i) {
      const std::string_view token = unit_.text(i);
      const bool may_matter = token == "(" || token == "{" || token == "?" || token == "throw" ||
                              token == pragma_token || token == "_Pragma";
      if (!may_matter || edits_.is_hidden(i) || unit_.file_of(i).owner == Owner::toolkit) {
        continue;
      }

      if (token == "(" && is(i + 1, "{")) {
        rewrite_statement_expression(i + 1);
      } else if (token == "(") {
        rewrite_compound_literal(i);
      } else if (token == "?" && is(i + 1, ":")) {
        rewrite_omitted_operand(i);
      } else if (token == pragma_token || token == "_Pragma") {
        hide_pragma_of_host(i);
      } else if (token == "throw" && !(is(i + 1, "(") && is(i + 2, ")"))) {
        rewrite_throw(i);
      }
      has_designator = has_designator || (token == "{" && is(i + 1, "."));
    }
    return has_designator;
  }

 private:
  [[nodiscard]] bool is(std::size_t index, std::string_view any) const {
    return is_listed(any, unit_.text(index));
  }

  /// Turns `({ a; b; })` into `([&] { a; return b; }())`.
  void rewrite_statement_expression(std::size_t open) {
    const std::size_t close = brackets_.partner(open);
    if (close == npos || !is(close + 1, ")") || !is(close - 1, "; }")) {
      return;
    }

    std::size_t last = open + 1;
    bool has_statement = false;
    for (std::size_t i = last; i < close; i = brackets_.after(i)) {
      last = i == last && is(i, "#pragma _Pragma") ? brackets_.after_attribute(i) : last;
      const bool ends_block =
          is(i, "{") && (i == last || (is(last, "if for while switch else") && is(i - 1, ") else")));
      has_statement = has_statement || is(i, ";") || (ends_block && i != last);
      last = (is(i, ";") && i + 1 < close) || ends_block ? brackets_.after(i) : last;
    }
    if (!has_statement) {
      return;
    }

    edits_.insert_before(open, open < checked_until_ ? "[&]" : captures_for(open, close));
    checked_until_ = std::max(checked_until_, close);
    if (last < close && !is(last, "if for while do else asm ;")) {
      edits_.insert_before(last, "return");
    }
    edits_.insert_after(close, "()");
  }

  /// Edits what would mean something else in a lambda, and returns the lambda's captures. They bring it the
  /// names of the function around it.
  std::string captures_for(std::size_t open, std::size_t close) {
    std::set<std::string_view> names;
    bool may_have_function = false;
    for (std::size_t i = open; i < close; ++i) {
      const bool follows_operand = is_word(unit_.text(i - 1)) || is(i - 1, ") ]");
      may_have_function =
          may_have_function || is(i, "struct class union") || (is(i, "[") && !follows_operand);
      if (is(i, "return goto")) {
        edits_.insert_before(i, jump_refusal);
      } else if (is(i, "__func__ __FUNCTION__ __PRETTY_FUNCTION__")) {
        edits_.replace(i, i + 1, formatted("__kiln{}", *names.insert(unit_.text(i)).first));
      }
    }
    if (may_have_function && !names.empty()) {
      edits_.insert_after(open, name_refusal);
    }

    std::string captures = "[&";
    for (const std::string_view name : names) {
      captures += formatted(", &__kiln{0} = {0}", name);
    }
    return captures + ']';
  }

  /// Turns `(float2){x, y}` into `__kiln_type<float2>{x, y}`.
  void rewrite_compound_literal(std::size_t open) {
    const std::size_t close = brackets_.partner(open);
    const bool starts_operand = is_word(unit_.text(open - 1))
                                    ? is(open - 1, "return")
                                    : !is(open - 1, "] ) > >> >>>") && !is(open - 2, "operator");
    if (close == npos || !starts_operand || !is(close + 1, "{") || is(open - 3, "operator") ||
        is(open - 1, "&& ||")) {
      return;
    }

    for (std::size_t i = open + 1; i < close; ++i) {
      if (!is_word(unit_.text(i)) && (i == open + 1 || !is(i, "< > >> , * [ ]")) && !is(i, "::")) {
        return;
      }
    }
    if (open + 1 < close) {
      edits_.replace(open, open + 1, "::__kiln_type<");
      edits_.replace(close, close + 1, ">");
    }
  }

  /// Turns `a ?: b` into `a ? a : b` or, unless `a` only names a variable or its member, into
  /// `__kiln_unless_zero(a, [&] { return b; })`.
  void rewrite_omitted_operand(std::size_t mark) {
    std::size_t begin = mark;
    for (std::size_t steps = 0;
         begin > 0 && !is(begin - 1, "( [ { } , ; ? : return") && !is(begin - 1, assignments); ++steps) {
      begin = Brackets::closes(unit_.text(begin - 1)) ? brackets_.partner(begin - 1) : begin - 1;
      if (begin == npos || steps > longest_operand) {
        return;
      }
    }

    bool is_name = true;
    for (std::size_t i = begin; i < mark; ++i) {
      is_name = is_name && ((mark - i) % 2 == 1 ? is_word(unit_.text(i)) : is(i, ". ::"));
    }

    const std::size_t end = end_of_operand(mark + 2);
    if (is_name) {
      edits_.insert_after(mark, unit_.spell(begin, mark));
    } else if (end != npos) {
      const std::string captures = mark < checked_until_ ? "[&]" : captures_for(mark + 1, end);
      checked_until_ = std::max(checked_until_, end);
      edits_.insert_before(begin, "::__kiln_unless_zero(");
      edits_.hide(mark, mark + 2);
      edits_.insert_before(mark, formatted(", {} {{", captures));
      edits_.insert_after(mark + 1, "return");
      edits_.insert_before(end, "; })");
    }
  }

  /// Returns the index after the operand that starts at `at`, which may have conditionals of its own, or
  /// npos.
  [[nodiscard]] std::size_t end_of_operand(std::size_t at) const {
    int open_conditionals = 0;
    for (std::size_t steps = 0; at < unit_.tokens.size() && steps < longest_operand; ++steps) {
      open_conditionals += static_cast<int>(is(at, "?")) - static_cast<int>(is(at, ":"));
      if (open_conditionals < 0 || is(at, ") ] } , ;")) {
        return at;
      }
      at = brackets_.after(at);
    }
    return npos;
  }

  /// NVRTC warns of a pragma for the host's compiler, which a source has where it sees `__GNUC__`.
  void hide_pragma_of_host(std::size_t at) {
    const bool is_directive = unit_.text(at) == pragma_token;
    const std::vector<std::string_view> words =
        split(is_directive ? unit_.site_text(at) : unit_.text(at + 2), "#\" \t");
    const std::size_t first = is_directive ? 1 : 0;
    if (words.size() > first && is_listed("GCC clang omp", words[first])) {
      edits_.hide(at, brackets_.after_attribute(at));
    } else if (!words.empty() && words.front().starts_with("pop_macro") &&
               unit_.file_of(at).owner == Owner::user) {
      edits_.insert_before(at, pop_refusal);
    }
  }

  /// The link fails if the device could get to a `throw` of the user's. Thrust throws where CUDA's form of it
  /// traps.
  void rewrite_throw(std::size_t at) {
    if (const std::size_t end = end_of_operand(at + 1); end != npos) {
      edits_.replace(at, end,
                     unit_.file_of(at).owner == Owner::user ? "::__kiln_device_code_throws()" : "::__trap()");
    }
  }

  const TranslationUnit& unit_;
  const Brackets& brackets_;
  TokenEdits& edits_;
  std::size_t checked_until_ = 0;  // What is within a lambda of kiln's is not searched again.
};

}  // namespace

bool rewrite_extensions(const TranslationUnit& unit, const Brackets& brackets, TokenEdits& edits) {
  return Extensions(unit, brackets, edits).rewrite_all();
}

void separate_static_overloads(const TranslationUnit& unit, const Outline& outline, TokenEdits& edits) {
  const auto is_member_template = [&](const Declaration& it) {
    return it.kind == Declaration::Kind::function && it.is_member() && it.is_template &&
           it.owner == Owner::user && !edits.is_hidden(it.name_at);
  };

  std::set<std::pair<std::size_t, std::string_view>> not_static;
  for (const Declaration& it : outline.declarations) {
    if (is_member_template(it) && !it.is_static) {
      not_static.emplace(it.parent, it.name());
    }
  }
  for (const Declaration& it : outline.declarations) {
    if (is_member_template(it) && it.is_static && it.body != npos && !it.is_specialization &&
        not_static.contains({it.parent, it.name()}) && unit.text(it.template_end - 1) == ">") {
      edits.insert_before(it.template_end - 1, ", class = void");
    }
  }
}

}  // namespace kiln::compile
