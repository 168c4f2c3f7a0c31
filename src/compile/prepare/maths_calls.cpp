#include "compile/prepare/maths_calls.hpp"

#include <algorithm>
#include <set>

#include "core/format.hpp"

namespace kiln::compile {
namespace {

/// The base of a power is repeated to take its type. A longer one than this counts as a float.
constexpr std::size_t longest_base = 1024;

constexpr const char* arguments_from_pack =
    "((decltype(__x))__x, ::__kiln_exponent<decltype(::__kiln_type_of(__x))>((decltype(__n))__n)); }";

class MathsCalls {
 public:
  MathsCalls(const TranslationUnit& unit, const Brackets& brackets, const Outline& outline, TokenEdits& edits)
      : unit_(unit), brackets_(brackets), all_(outline.declarations), edits_(edits) {
    for (const Declaration& it : all_) {
      const bool is_overload = it.owner == Owner::user && !it.is_using && is_edited(it.name());
      if (is_overload) {
        overloaded_.insert(it.name());
      }
      if (is_overload && it.name() == "pow" && it.kind == Declaration::Kind::function) {
        scopes_with_pow_.insert(it.is_member() ? all_[it.parent].name() : it.scope);
      }
    }
  }

  void edit_all() {
    for (std::size_t index = 0; index < all_.size(); ++index) {
      const Declaration& it = all_[index];
      const std::size_t end = it.members_end > index + 1 ? all_[index + 1].begin : it.end;
      if (it.owner == Owner::user || it.owner == Owner::library) {
        edit_within(it, end);
      }
    }
  }

 private:
  static bool is_edited(std::string_view name) { return is_listed("pow isfinite isinf isnan signbit", name); }

  void edit_within(const Declaration& it, std::size_t end) {
    bool has_using_declaration = false;
    for (std::size_t i = it.begin; i < end; ++i) {
      const std::string_view name = unit_.text(i);
      has_using_declaration = has_using_declaration || (name == "pow" && unit_.text(i + 1) == ";");
      const std::size_t begin =
          is_edited(name) && i != it.name_at && !edits_.is_hidden(i) ? start_of_name(i) : npos;

      // Parentheses around the name keep a macro away.
      const std::size_t parentheses = unit_.text(begin - 1) == "(" && unit_.text(i + 1) == ")" ? 1 : 0;
      const std::size_t open = i + 1 + parentheses;
      if (begin == npos || unit_.text(open) != "(" || !starts_operand(begin - parentheses)) {
        continue;
      }

      const bool is_qualified = begin < i;
      if (name != "pow" && (!overloaded_.contains(name) || unit_.text(i - 2) == "std")) {
        edits_.insert_before(begin - parentheses, "!!");
      } else if (name == "pow" && (is_qualified || has_using_declaration || !sees_own_pow(it))) {
        convert_exponent(begin - parentheses, open);
      }
    }
  }

  /// Returns where the name at `at` starts, with any `std::` or `::`.
  [[nodiscard]] std::size_t start_of_name(std::size_t at) const {
    at -= unit_.text(at - 1) == "::" && unit_.text(at - 2) == "std" ? 2 : 0;
    return at - (unit_.text(at - 1) == "::" ? 1 : 0);
  }

  /// Says whether an operand starts at `at`. A name does not if it is a member or of another namespace, or is
  /// being declared. A parenthesis does not if it is a call's.
  [[nodiscard]] bool starts_operand(std::size_t at) const {
    const std::string_view before = unit_.text(at - 1);
    if (is_word(before)) {
      return is_listed("return else sizeof", before);
    }
    return !is_listed(unit_.text(at) == "(" ? ") ]" : (unit_.text(at) == "::" ? ">" : ". ->"), before);
  }

  /// Says whether a class or a namespace around a declaration has a `pow`, which hides the global ones.
  [[nodiscard]] bool sees_own_pow(const Declaration& it) const {
    const std::string_view class_name = it.is_member() ? all_[it.parent].name() : it.qualifier;
    return std::ranges::any_of(scopes_with_pow_, [&](std::string_view scope) {
      return !scope.empty() &&
             (scope == class_name || formatted("{}::", it.scope).starts_with(formatted("{}::", scope)));
    });
  }

  /// Turns `pow(x, n)` into `pow(x, __kiln_exponent<the type of x>(n))`. A lambda takes a pack apart for
  /// that.
  void convert_exponent(std::size_t begin, std::size_t open) {
    const std::size_t close = brackets_.partner(open);
    std::vector<std::size_t> commas;
    int open_angles = 0;
    for (std::size_t i = open + 1; close != npos && i < close; i = brackets_.after(i)) {
      const std::string_view token = unit_.text(i);
      open_angles += token == "<" ? 1 : -static_cast<int>(is_listed("> >>", token) ? token.size() : 0);

      // Among several commas, those within a template's arguments do not count.
      if (token == ",") {
        commas.insert(open_angles == 0 ? commas.begin() : commas.end(), i);
      }
    }
    const bool has_pack = close != npos && (unit_.text(close - 1) == "..." ||
                                            (!commas.empty() && unit_.text(commas.front() - 1) == "..."));
    if (has_pack) {
      edits_.insert_before(begin, "[&](auto&& __x, auto&& __n) -> decltype(auto) { return");
      edits_.insert_before(open, arguments_from_pack);
      return;
    }
    if (commas.empty() || unit_.text(commas.front() + 1) == "{") {
      return;
    }

    const std::size_t comma = commas.front();
    const std::string base = comma - open <= longest_base ? unit_.spell(open + 1, comma) : "0.0F";
    edits_.insert_after(comma, formatted("::__kiln_exponent<decltype(::__kiln_type_of({}))>(", base));
    edits_.insert_before(close, ")");
  }

  const TranslationUnit& unit_;
  const Brackets& brackets_;
  const std::vector<Declaration>& all_;
  TokenEdits& edits_;
  std::set<std::string_view> overloaded_;       // the names that the user declares too
  std::set<std::string_view> scopes_with_pow_;  // the classes and namespaces, by name
};

}  // namespace

void edit_maths_calls(const TranslationUnit& unit, const Brackets& brackets, const Outline& outline,
                      TokenEdits& edits) {
  MathsCalls(unit, brackets, outline, edits).edit_all();
}

}  // namespace kiln::compile
