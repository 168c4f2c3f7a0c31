#include "compile/prepare/name_uses.hpp"

#include <algorithm>

#include "compile/prepare/builtin_names.hpp"
#include "compile/prepare/standard_names.hpp"

namespace kiln::compile {

void NameUses::for_each_token(std::size_t declaration, const std::function<void(std::size_t)>& visit) const {
  const Declaration& it = outline_.declarations[declaration];
  std::size_t member = declaration + 1;
  for (std::size_t i = it.begin; i < it.end;) {
    if (member < it.members_end && i >= outline_.declarations[member].begin) {
      i = outline_.declarations[member].end;
      member = outline_.declarations[member].members_end;
    } else {
      visit(i++);
    }
  }
}

std::vector<NameUse> NameUses::in(std::size_t declaration) const {
  const Declaration& it = outline_.declarations[declaration];
  const bool sees_members =
      it.is_member() || it.members_end > declaration + 1 || (!it.qualifier.empty() && !it.is_using);
  Words locals;
  std::vector<NameUse> uses;
  std::size_t skipped_until = 0;
  for_each_token(declaration, [&](std::size_t i) {
    const std::string_view word = unit_.text(i);
    skipped_until = std::max(skipped_until, brackets_.after_attribute(i));
    if (word == "throw" && i >= skipped_until) {
      for (skipped_until = i; skipped_until < it.end && !is_listed("; ) : ,", unit_.text(skipped_until));) {
        skipped_until = brackets_.after(skipped_until);
      }
    }
    if (i < skipped_until || !is_word(word) || is_digit(word.front()) || is_keyword(word) ||
        (i == it.name_at && !it.is_using)) {
      return;
    }

    if (may_be_declared_at(i)) {
      locals.insert(word);
    } else if (!is_member_of_unknown(i)) {
      const bool is_in_body = it.kind == Declaration::Kind::function && i >= it.body;
      const bool is_pointer = is_listed("* & &&", unit_.text(i + 1));
      const Availability in_head = is_pointer ? Availability::absent : Availability::incomplete;
      uses.push_back({i, is_in_body, follows_std(unit_, i), sees_members,
                      is_in_body ? Availability::uncallable : in_head});
    }
  });

  std::erase_if(uses, [&](const NameUse& use) {
    const std::string_view word = unit_.text(use.token);
    return unit_.text(use.token - 1) != "::" &&
           (locals.contains(word) || is_parameter_of_class(it.parent, word));
  });
  return uses;
}

/// Says whether the word at `token` could be the name in a declaration. In `a * b;` or `f(a, b)`, b could.
bool NameUses::may_be_declared_at(std::size_t token) const {
  const std::string_view before = unit_.text(token - 1);
  const std::string_view after = unit_.text(token + 1);
  if (after == "::") {
    return false;
  }
  if (is_word(before)) {
    // After a specifier comes a type, unless the declarator ends there.
    const bool is_specifier =
        before.starts_with("__") ||
        is_listed("const typename using static inline constexpr extern typedef explicit", before);
    const bool is_called = after == "(" && before.starts_with("__") && !before.ends_with("__");
    return is_specifier ? is_called || is_listed("= , ; ) [ { > >>", after) : !precedes_expression(before);
  }
  if (after == "(") {
    return before == ">" || before == ">>";
  }
  return is_listed("* & && > >> ... ) }", before)
             ? is_listed("= , ; ) [ ] { : > >>", after)
             : is_listed(", [ {", before) && is_listed("= , ; ] [ { }", after);
}

/// Says whether the word at `token` is a member of an object or of a class, which only a compiler can look
/// up.
bool NameUses::is_member_of_unknown(std::size_t token) const {
  const std::size_t before = token - (is_listed("template ~", unit_.text(token - 1)) ? 2 : 1);
  const std::string_view qualifier = unit_.text(before - 1);
  if (unit_.text(before) != "::") {
    return unit_.text(before) == "." || unit_.text(before) == "->";
  }
  const bool is_qualified = (is_word(qualifier) && !is_keyword(qualifier)) || is_listed("> >> )", qualifier);
  return is_qualified && qualifier != "std" && !outline_.namespaces.contains(qualifier);
}

bool NameUses::is_parameter_of_class(std::size_t declaration, std::string_view word) const {
  for (; declaration != npos; declaration = outline_.declarations[declaration].parent) {
    const Declaration& type = outline_.declarations[declaration];
    const auto [entry, is_new] = class_parameters_.try_emplace(declaration);
    for (std::size_t i = type.begin; is_new && type.is_template && i < std::min(type.body, type.end); ++i) {
      entry->second.insert(may_be_declared_at(i) ? unit_.text(i) : "");
    }
    if (entry->second.contains(word)) {
      return true;
    }
  }
  return false;
}

}  // namespace kiln::compile
