#include "compile/prepare/host_overloads.hpp"

#include <algorithm>

namespace kiln::compile {
namespace {

using Kind = Declaration::Kind;

/// A longer chain of aliases than this may end anywhere.
constexpr int deepest_alias = 16;

/// With these words, a type in device code can depend on a host type.
constexpr std::string_view computed_types =
    "conditional conditional_t decltype enable_if enable_if_t requires sizeof void_t";

int change_of_angles(std::string_view token) {
  return token == "<" ? 1 : -static_cast<int>(is_listed("> >>", token) ? token.size() : 0);
}

/// Says whether `::` follows the name at `token`, after any template arguments.
bool is_followed_by_member(const TranslationUnit& unit, std::size_t token) {
  int open_angles = 0;
  do {
    open_angles += change_of_angles(unit.text(++token));
  } while (open_angles > 0 && !is_listed("; {", unit.text(token)) && token < unit.tokens.size());
  return open_angles == 0 && unit.text(token + (is_listed("> >>", unit.text(token)) ? 1 : 0)) == "::";
}

/// Says whether any of the tokens from `begin` up to `end` is in `list`.
bool has_any(const TranslationUnit& unit, std::size_t begin, std::size_t end, std::string_view list) {
  while (begin < end && !is_listed(list, unit.text(begin))) {
    ++begin;
  }
  return begin < end;
}

/// Says whether the host code at `token` could be another name for a type of the device, as `pid_t` and
/// `std::string::size_type` are. A class of the host's is no such name. What an empty header would declare
/// can only be judged by its spelling.
bool may_name_device_type(const TranslationUnit& unit, const Outline& outline, const HostCode& host,
                          std::size_t token) {
  for (int depth = 0; depth < deepest_alias; ++depth) {
    const bool is_unknown_namespace = unit.text(token + 1) == "::" && !follows_std(unit, token) &&
                                      host.declarations_of(unit.text(token)).empty() &&
                                      !is_host_library_name(unit.text(token));
    token += is_unknown_namespace ? 2 : 0;
    const std::string_view name = unit.text(token);
    if (is_followed_by_member(unit, token) || name.ends_with("_t") ||
        is_listed("streamoff streamsize", name)) {
      return true;
    }

    // In a namespace, as in `at::Half`, the rest are classes. Outside one, they are C's typedefs, such as
    // `GLint`.
    const std::vector<std::size_t>& declarations = host.declarations_of(name);
    if (declarations.empty() || is_unknown_namespace || follows_std(unit, token)) {
      return unit.text(token - 1) != "::" && !is_host_library_name(name);
    }

    const Declaration& found = outline.declarations[declarations.front()];
    token = host.verdict(declarations.front()).head;
    if (found.kind != Kind::alias || token == npos) {
      return found.kind != Kind::type && found.kind != Kind::alias;
    }
    if (has_any(unit, found.begin, token, computed_types)) {
      return true;
    }
  }
  return true;
}

/// Says whether a call can do without an object for the parameter whose type is at `token`: it is a pointer,
/// or has a default.
bool is_optional_parameter(const TranslationUnit& unit, std::size_t token, std::size_t end) {
  int open_angles = 0;
  for (; token < end && (open_angles > 0 || !is_listed(", ) * =", unit.text(token))); ++token) {
    open_angles += change_of_angles(unit.text(token));
  }
  return token < end && is_listed("* =", unit.text(token));
}

}  // namespace

bool may_be_chosen(const TranslationUnit& unit, const Outline& outline, const HostCode& host,
                   std::size_t index) {
  const Declaration& it = outline.declarations[index];
  const std::size_t host_token = host.verdict(index).head;
  const bool is_overload = it.kind == Kind::function && (it.is_annotated() || it.is_constexpr) &&
                           host.declarations_of(it.name()).size() > 1;
  if (it.owner != Owner::user || !(is_overload || it.is_specialization) ||
      (it.kind == Kind::type && host_token > it.body)) {
    return false;
  }

  // A condition such as `!is_same_v<T, std::string>` holds for the device's types.
  if (host_token < it.name_at) {
    return has_any(unit, it.begin, std::min(it.body, it.end), computed_types);
  }

  // In a variable's specialization, the host code may be only in the value.
  return has_any(unit, it.name_at, host_token, computed_types) ||
         (it.kind == Kind::variable && has_any(unit, it.name_at, host_token, "=")) ||
         (is_overload && is_optional_parameter(unit, host_token, std::min(it.body, it.end))) ||
         may_name_device_type(unit, outline, host, host_token);
}

}  // namespace kiln::compile
