#include "compile/prepare/outline.hpp"

#include <algorithm>
#include <array>
#include <unordered_set>
#include <utility>

#include "compile/prepare/builtin_names.hpp"
#include "core/fail.hpp"

namespace kiln::compile {
namespace {

using Kind = Declaration::Kind;

/// Namespaces and classes are read by recursion.
constexpr int deepest_scope = 256;

/// Notes a word among the specifiers, and returns whether it is one.
bool note_specifier(Specifiers& it, std::string_view word) {
  if (!word.starts_with("__") && !is_keyword(word)) {
    return false;
  }
  constexpr auto flags = std::to_array<std::pair<std::string_view, bool Specifiers::*>>({
      {"__device__ __constant__ __shared__ __managed__", &Specifiers::is_device},
      {"__global__", &Specifiers::is_kernel},
      {"__host__", &Specifiers::is_host},
      {"const", &Specifiers::is_const},
      {"constexpr consteval", &Specifiers::is_constexpr},
      {"static", &Specifiers::is_static},
      {"virtual override final", &Specifiers::is_virtual},
      {"friend", &Specifiers::is_friend},
      {"typedef", &Specifiers::is_typedef},
  });
  const auto flag =
      std::ranges::find_if(flags, [&](const auto& each) { return is_listed(each.first, word); });
  if (flag != flags.end()) {
    it.*flag->second = true;
  }
  return flag != flags.end() || is_listed(
                                    "inline extern volatile __forceinline__ __noinline__ __inline__ __inline "
                                    "__restrict__ __restrict",
                                    word);
}

class OutlineReader {
 public:
  OutlineReader(const TranslationUnit& unit, const Brackets& brackets) : unit_(unit), brackets_(brackets) {}

  Outline read() && {
    read_scope(0, unit_.tokens.size(), {}, 0);
    return std::move(outline_);
  }

 private:
  /// A namespace or a class.
  struct Scope {
    std::string_view path;
    std::size_t parent = npos;
    bool is_dependent = false;
  };

  [[nodiscard]] std::string_view text(std::size_t index) const { return unit_.text(index); }
  [[nodiscard]] bool is(std::size_t index, std::string_view any) const { return is_listed(any, text(index)); }
  [[nodiscard]] bool is_name(std::size_t index) const {
    return is_word(text(index)) && !is_digit(text(index).front()) && !is_keyword(text(index));
  }

  void read_scope(std::size_t at, std::size_t end, Scope scope, int depth) {
    if (depth > deepest_scope) {
      fail(ErrorCode::invalid_source, "{}: namespaces and classes nest more than {} deep",
           unit_.place_of(at - 1), deepest_scope);
    }

    while (at < end) {
      std::size_t first = at;
      while (first < end && brackets_.after_attribute(first) != first) {
        first = brackets_.after_attribute(first);
      }

      if (first >= end || text(first) == ";") {
        at = first + 1;
      } else if (is(first, "public protected private") && text(first + 1) == ":") {
        at = first + 2;
      } else if (const auto [open, path] = read_namespace_head(first, end, scope.path); open != npos) {
        at = brackets_.after(open);
        read_scope(open + 1, std::min(brackets_.partner(open), end), {path}, depth + 1);
      } else {
        at = read_declaration(at, end, scope, depth);
      }
    }
  }

  /// If a namespace or a block such as `extern "C"` starts at `at`, returns its brace and the path within it.
  std::pair<std::size_t, std::string_view> read_namespace_head(std::size_t at, std::size_t end,
                                                               std::string_view outer) {
    if (text(at) == "extern" && text(at + 2) == "{") {
      return {at + 2, outer};
    }
    bool is_inline = text(at) == "inline";
    at += is_inline ? 1 : 0;
    if (text(at) != "namespace") {
      return {npos, {}};
    }

    std::string path(outer);
    for (++at; at < end && !is(at, "{ = ;"); at = std::max(brackets_.after_attribute(at), at + 1)) {
      if (is_name(at) && brackets_.after_attribute(at) == at) {
        outline_.namespaces.insert(text(at));
        path.append(is_inline || path.empty() ? "" : "::").append(is_inline ? "" : text(at));
      }
      is_inline = text(at) == "inline" || (is_inline && !is_name(at));
    }
    return {text(at) == "{" ? at : npos, *outline_.scopes.insert(path).first};
  }

  /// Adds the declaration that starts at `at`, and any within it. Returns the index after it.
  std::size_t read_declaration(std::size_t at, std::size_t end, Scope scope, int depth) {
    const std::size_t index = outline_.declarations.size();
    outline_.declarations.emplace_back();

    Declaration it;
    it.owner = unit_.file_of(at).owner;
    it.begin = at;
    it.scope = scope.path;
    it.parent = scope.parent;
    it.is_dependent = scope.is_dependent;
    it.end = read_parts(it, index, end, depth);
    if (it.end > end || (it.end == end && !is(end - 1, "; }")) ||
        (text(it.end - 1) == "}" && brackets_.partner(it.end - 1) == npos)) {
      it.kind = Kind::unknown;
      it.end = end;
      outline_.declarations.resize(index + 1);
    }

    if (it.is_template && !it.is_special) {
      templates_.insert(it.name());
    }
    it.members_end = outline_.declarations.size();
    outline_.declarations[index] = std::move(it);
    return outline_.declarations[index].end;
  }

  /// Reads `template` and any parameters, and returns where the declaration goes on.
  std::size_t read_template_heading(Declaration& it, std::size_t at, std::size_t end) const {
    it.template_at = at;
    it.is_template = text(at + 1) == "<";
    it.is_specialization = text(at + 2) == ">";
    it.is_dependent = it.is_dependent || (it.is_template && !it.is_specialization);
    it.template_end = it.is_template ? after_arguments(at + 1, end) : at + 1;
    return it.template_end;
  }

  /// Reads a declaration's specifiers up to its name, and then the rest as its kind needs.
  std::size_t read_parts(Declaration& it, std::size_t index, std::size_t end, int depth) {
    bool is_instantiation = false;
    std::size_t at = it.begin;
    while (at < end && text(at) != ";") {
      const std::string_view token = text(at);
      if (const std::size_t next = skip_specifier(it, at, end); next != at) {
        at = next;
      } else if (token == "template" && text(at - 1) != "::") {
        is_instantiation = text(at + 1) != "<";
        at = read_template_heading(it, at, end);
      } else if (is(at, "using concept namespace static_assert asm")) {
        return read_simple(it, at, end);
      } else if (is(at, "struct class union enum") && !is_instantiation && it.kind != Kind::type) {
        at = read_type(it, index, at, end, depth);
      } else if (token == "operator") {
        at = read_operator(it, at, end);
      } else if (token == "(" && !is_instantiation && !read_nested_declarator(it, at)) {
        return read_parameters_on(it, at, end);
      } else if (is(at, "= { [ , : (")) {
        break;
      } else {
        at = read_name_part(it, at, end);
      }
    }

    if (it.name_at != npos && it.name() != text(it.name_at)) {
      it.names.push_back(text(it.name_at));
    }
    if (is_instantiation) {
      it.kind = Kind::instantiation;
    } else if (it.kind == Kind::type) {
      it.has_objects = it.body != npos && it.name_at != npos && it.name_at >= it.body_end && !it.is_typedef;
    } else if (it.name_at != npos) {
      it.kind = it.is_typedef ? Kind::alias : Kind::variable;
      it.is_specialization = it.is_specialization || text(it.name_at + 1) == "<";
    }
    return read_declarators(it, at, end);
  }

  /// Returns the index after the specifier, attribute or constraint at `at`, or else `at`.
  std::size_t skip_specifier(Declaration& it, std::size_t at, std::size_t end) const {
    if (const std::size_t next = brackets_.after_attribute(at); next != at) {
      for (std::size_t i = at; text(at) == "__attribute__" && i < next; ++i) {
        note_specifier(it,
                       is(i, "device global host constant shared") ? "__" + std::string(text(i)) + "__" : "");
      }
      return next;
    }
    if (text(at + 1) == "(" && is(at, "decltype explicit noexcept throw")) {
      return brackets_.after(at + 1);
    }
    if (text(at) == "requires") {
      return after_constraint(at, end);
    }
    return note_specifier(it, text(at)) ? at + 1 : at;
  }

  /// Passes one part of a type or of a qualified name. The last name before the declarator ends is the
  /// declared one.
  std::size_t read_name_part(Declaration& it, std::size_t at, std::size_t end) {
    if (is_name(at)) {
      const bool is_qualified = text(at - 1) == "::" || (is(at - 1, "~ template") && text(at - 2) == "::");
      it.qualifier = is_qualified && it.name_at != npos ? text(it.name_at) : "";
      it.name_at = at;
    }
    return text(at) == "<" ? after_arguments(at, end) : at + 1;
  }

  std::size_t read_operator(Declaration& it, std::size_t at, std::size_t end) const {
    it.qualifier = text(at - 1) == "::" && it.name_at != npos ? text(it.name_at) : "";
    it.name_at = at;
    for (at += 2; at < end && !is(at, "( ;");) {
      at = text(at) == "<" && is_name(at - 1) ? after_arguments(at, end) : at + 1;
    }
    return at;
  }

  /// Says whether the parenthesis at `at` is that of a declarator such as `(*f)(int)`, and takes its name if
  /// so.
  bool read_nested_declarator(Declaration& it, std::size_t at) const {
    const std::size_t close = brackets_.partner(at);
    if (close == npos || !is(close + 1, "( [") || text(close + 2) == "[" || text(it.name_at) == "operator") {
      return false;
    }

    std::size_t name = at + 1;
    while (name < close &&
           (!is_name(name) || text(name + 1) == "::" || text(name).starts_with("__restrict"))) {
      ++name;
    }
    const bool is_pointer = name < close && is(name - 1, "* & && const");
    const bool is_function =
        (name < close && text(name + 1) == "(") || (!is_pointer && text(close + 1) == "(");
    it.name_at = name < close ? name : it.name_at;
    return is_pointer && (!is_function || it.is_typedef);
  }

  /// Reads the rest of a declaration whose name is followed by the parenthesis at `at`.
  std::size_t read_parameters_on(Declaration& it, std::size_t at, std::size_t end) {
    if (it.name_at == npos) {
      return read_declarators(it, at, end);
    }
    it.names.insert(it.names.begin(), text(it.name_at));

    // No parameter starts with a literal or a sum, so such a declaration is of a variable with its
    // initialiser.
    const std::string_view first = text(at + 1);
    if (it.is_typedef || is_literal(first) || (!first.empty() && is_digit(first.front())) ||
        is(at + 2, "+ - / % ->")) {
      it.kind = it.is_typedef ? Kind::alias : Kind::variable;
      return read_declarators(it, at, end);
    }

    it.kind = Kind::function;
    it.is_specialization = it.is_specialization || text(it.name_at + 1) == "<";
    const std::string_view owner = it.is_member() ? class_names_.back() : it.qualifier;
    const bool is_guide =
        !it.is_member() && text(brackets_.after(at)) == "->" && templates_.contains(it.name()) &&
        (it.name_at == it.begin || is(it.name_at - 1, "> >> ) explicit __device__ __host__"));
    it.is_special = is_guide || it.name() == owner;
    return read_function_tail(it, brackets_.after(at), end);
  }

  std::size_t read_function_tail(Declaration& it, std::size_t at, std::size_t end) {
    while (at < end && !is(at, "; { : try = ,")) {
      const bool was_const = it.is_const;
      const std::size_t next = skip_specifier(it, at, end);
      it.is_const = was_const;
      at = next != at ? next : after_token(at, end);
    }
    if (!is(at, "{ : try")) {
      it.is_defaulted = text(at) == "=";
      return read_declarators(it, at, end);
    }

    // A brace that follows a name is part of a member's initialiser.
    it.body = at;
    while (at < end && (text(at) != "{" || (at > it.body && (is_name(at - 1) || is(at - 1, "> >>"))))) {
      at = after_token(at, end);
    }
    at = brackets_.after(at);
    while (text(it.body) == "try" && text(at) == "catch") {
      at = brackets_.after(brackets_.after(at + 1));
    }
    return at;
  }

  /// Reads on to the semicolon, and takes the name of each further declarator.
  std::size_t read_declarators(Declaration& it, std::size_t at, std::size_t end) {
    bool awaits_name = false;
    for (; at < end && text(at) != ";"; at = after_token(at, end)) {
      if (awaits_name && is_name(at) && it.kind != Kind::instantiation) {
        it.names.push_back(text(at));
      }
      awaits_name = text(at) == "," || (awaits_name && !is_name(at));

      // A kernel in the midst of a declaration means that the text before it is at fault.
      it.kind = text(at) == "__global__" ? Kind::unknown : it.kind;
    }
    return at + 1;
  }

  /// Reads a declaration that its first keyword tells the kind of.
  std::size_t read_simple(Declaration& it, std::size_t at, std::size_t end) {
    const bool is_check = text(at) == "static_assert" || text(at + 1) == "namespace";
    it.kind = is_check ? Kind::check : Kind::alias;
    it.kind = text(at) == "asm" ? Kind::unknown : it.kind;
    at += it.kind == Kind::alias ? 1 : 0;
    for (; it.kind == Kind::alias && at < end && !is(at, "= ; ,") && brackets_.after_attribute(at) == at;
         ++at) {
      it.name_at = is_name(at) || text(at) == "operator" ? at : it.name_at;
      at = text(at) == "<" && is_name(at - 1) ? after_arguments(at, end) - 1 : at;
    }
    if (it.name_at != npos) {
      it.names.push_back(text(it.name_at));
      it.is_using = text(it.name_at - 1) == "::";
    }
    if (text(at + 1) == "enum" && !is(at + 2, "class struct")) {
      add_enumerators(it, at + (is_name(at + 2) ? 3 : 2), end);
    }
    return read_declarators(it, at, end);
  }

  /// Reads what follows `struct` or its like, and returns where the declaration goes on.
  std::size_t read_type(Declaration& it, std::size_t index, std::size_t at, std::size_t end, int depth) {
    const std::size_t key = at;
    const bool is_enum = text(at) == "enum";
    const bool is_scoped = is_enum && is(at + 1, "class struct");
    Declaration type = it;
    for (at += is_scoped ? 2 : 1; at < end;) {
      const bool continues_name =
          is(at, ":: <") || (is_name(at) && (type.name_at == it.name_at || text(at - 1) == "::"));
      if (brackets_.after_attribute(at) != at || is(at, "final __device_builtin__")) {
        at = std::max(brackets_.after_attribute(at), at + 1);
      } else if (continues_name) {
        type.is_specialization = type.is_specialization || text(at) == "<";
        at = read_name_part(type, at, end);
      } else {
        break;
      }
    }

    // The type is only named, as in `struct Pair* next`.
    if (!is(at, "{ : ;")) {
      it.name_at = type.name_at;
      return std::max(at, key + 1);
    }
    it = std::move(type);
    it.kind = Kind::type;
    it.has_tag = it.name_at != npos;
    if (it.has_tag) {
      it.names.push_back(text(it.name_at));
    }

    const std::size_t bases = at;
    while (at < end && !is(at, "{ ;")) {
      at = after_token(at, end);
    }
    if (text(at) != "{") {
      return at;
    }
    it.body = bases;
    it.body_end = brackets_.after(at);

    if (!is_enum) {
      if (it.is_template) {
        templates_.insert(it.name());
      }
      class_names_.push_back(it.name());
      read_scope(at + 1, std::min(brackets_.partner(at), end), {it.scope, index, it.is_dependent}, depth + 1);
      class_names_.pop_back();
    } else if (!is_scoped) {
      add_enumerators(it, at, end);
    }
    return it.body_end;
  }

  void add_enumerators(Declaration& it, std::size_t open, std::size_t end) const {
    const std::size_t close = text(open) == "{" ? std::min(brackets_.partner(open), end) : open;
    for (std::size_t at = open + 1; at < close; at = after_token(at, close)) {
      if (is_name(at) && is(at - 1, "{ ,")) {
        it.names.push_back(text(at));
      }
    }
  }

  /// Returns the index after a token, or after the brackets or template arguments that it opens.
  [[nodiscard]] std::size_t after_token(std::size_t at, std::size_t end) const {
    return opens_arguments(at, true) ? after_arguments(at, end) : brackets_.after(at);
  }

  /// Says whether a `<` opens template arguments. After a name that is not known as a template's, only the
  /// guess that people write a comparison with a space before it says so.
  [[nodiscard]] bool opens_arguments(std::size_t at, bool may_guess) const {
    if (text(at) != "<" || !is_word(text(at - 1))) {
      return false;
    }
    return templates_.contains(text(at - 1)) || text(at - 1).ends_with("_cast") ||
           text(at - 1) == "template" || text(at - 2) == "template" ||
           (may_guess && is_name(at - 1) && !unit_.tokens[at].follows_space);
  }

  /// Returns the index after the `>` that closes the `<` at `open`. If none does, the `<` is a comparison.
  [[nodiscard]] std::size_t after_arguments(std::size_t open, std::size_t end) const {
    for (const bool may_guess : {true, false}) {
      int depth = 1;
      for (std::size_t at = open + 1; at < end && at >= unclosed_until_ && text(at) != ";";
           at = brackets_.after(at)) {
        depth += static_cast<int>(opens_arguments(at, may_guess));
        depth -= text(at) == ">" || text(at) == ">>" ? static_cast<int>(text(at).size()) : 0;
        if (depth <= 0) {
          return at + 1;
        }
        if (text(at) == "{" && !is(brackets_.after(at), "> >> , . && || ( ... == !=")) {
          break;
        }
      }
    }

    // Searching again from each later `<` would take quadratic time.
    for (unclosed_until_ = std::max(unclosed_until_, open);
         unclosed_until_ < end && !is(unclosed_until_, "; {");) {
      unclosed_until_ = brackets_.after(unclosed_until_);
    }
    return open + 1;
  }

  /// Returns the index after a requires-clause.
  [[nodiscard]] std::size_t after_constraint(std::size_t at, std::size_t end) const {
    do {
      at += is(at + 1, "! ::") ? 2 : 1;
      if (text(at) == "requires") {
        at = text(at + 1) == "(" ? brackets_.after(at + 1) : at + 1;
      }
      at = brackets_.after(at);
      at = text(at) == "<" ? after_arguments(at, end) : at;
    } while (at < end && is(at, "&& || and or ::"));
    return at;
  }

  const TranslationUnit& unit_;
  const Brackets& brackets_;
  Outline outline_;
  std::unordered_set<std::string_view> templates_;
  std::vector<std::string_view> class_names_;  // of the classes that are being read
  mutable std::size_t unclosed_until_ = 0;     // no `<` before this index opens template arguments
};

}  // namespace

Outline read_outline(const TranslationUnit& unit, const Brackets& brackets) {
  return OutlineReader(unit, brackets).read();
}

}  // namespace kiln::compile
