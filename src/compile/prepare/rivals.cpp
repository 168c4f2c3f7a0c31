#include "compile/prepare/rivals.hpp"

#include <algorithm>

namespace kiln::compile {
namespace {

using Kind = Declaration::Kind;

/// A longer chain of aliases than this may end anywhere.
constexpr int deepest_alias = 16;

/// Says whether `::` follows the name at `token`, after any template arguments.
bool is_followed_by_member(const TranslationUnit& unit, std::size_t token) {
  int open_angles = 0;
  do {
    const std::string_view next = unit.text(++token);
    open_angles += next == "<" ? 1 : -static_cast<int>(is_listed("> >>", next) ? next.size() : 0);
  } while (open_angles > 0 && !is_listed("; {", unit.text(token)) && token < unit.tokens.size());
  return open_angles == 0 && unit.text(token + (is_listed("> >>", unit.text(token)) ? 1 : 0)) == "::";
}

/// Says whether the host code at `token` could be another name for a type of the device, as `pid_t` and
/// `std::string::size_type` are. A class of the host's is no such name.
bool may_name_device_type(const TranslationUnit& unit, const Outline& outline, const HostCode& host,
                          std::size_t token) {
  for (int depth = 0; depth < deepest_alias; ++depth) {
    const bool is_package = unit.text(token + 1) == "::" && host.declarations_of(unit.text(token)).empty() &&
                            !is_host_library_name(unit.text(token));
    token += is_package ? 2 : 0;
    const std::string_view name = unit.text(token);
    if (is_followed_by_member(unit, token) || name.ends_with("_t")) {
      return true;
    }

    const std::vector<std::size_t>& declarations = host.declarations_of(name);
    if (declarations.empty() || is_package || follows_std(unit, token)) {
      return unit.text(token - 1) == "::" ? name.starts_with("stream") : !is_host_library_name(name);
    }
    const Kind kind = outline.declarations[declarations.front()].kind;
    token = host.verdict(declarations.front()).head;
    if (kind != Kind::alias || token == npos) {
      return kind != Kind::type && kind != Kind::alias;
    }
  }
  return true;
}

}  // namespace

bool may_be_chosen(const TranslationUnit& unit, const Outline& outline, const HostCode& host,
                   std::size_t index) {
  const Declaration& it = outline.declarations[index];
  const std::size_t host_token = host.verdict(index).head;
  const bool has_rivals =
      it.is_specialization || (it.kind == Kind::function && (it.is_annotated() || it.is_constexpr) &&
                               host.declarations_of(it.name()).size() > 1);
  if (it.owner != Owner::user || !has_rivals || (it.kind == Kind::type && host_token > it.body)) {
    return false;
  }
  if (host_token > it.name_at && host_token < it.body &&
      may_name_device_type(unit, outline, host, host_token)) {
    return true;
  }

  // A condition such as `!is_same_v<T, std::string>` holds for the device's types.
  for (std::size_t i = it.begin; i < std::min(it.body, it.end); ++i) {
    const bool starts_host_value =
        it.kind == Kind::variable && unit.text(i) == "=" && i > it.name_at && i < host_token;
    if (starts_host_value ||
        is_listed("enable_if enable_if_t conditional conditional_t requires void_t", unit.text(i))) {
      return true;
    }
  }
  return false;
}

}  // namespace kiln::compile
