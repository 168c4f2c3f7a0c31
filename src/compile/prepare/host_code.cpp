#include "compile/prepare/host_code.hpp"

#include <algorithm>

#include "compile/prepare/builtin_names.hpp"

namespace kiln::compile {
namespace {

using Kind = Declaration::Kind;

/// Says whether a declaration is compiled as it is, so that NVRTC reports any error in it.
bool is_beyond_doubt(const Declaration& it) {
  const bool is_for_device_alone = it.is_annotated() && !it.is_host && it.owner == Owner::user;
  return it.kind == Kind::unknown || it.owner == Owner::kiln || it.owner == Owner::toolkit ||
         is_for_device_alone;
}

/// Says whether a token is the constraint of an operand in assembly for x86, such as "=a".
bool is_host_constraint(std::string_view token) {
  const std::vector<std::string_view> letters = split(token.starts_with('"') ? token : "", "\"=+&");
  return letters.size() == 1 && is_listed("a b c m q x D S", letters.front());
}

}  // namespace

HostCode::HostCode(const TranslationUnit& unit, const Outline& outline, const NameUses& uses,
                   const StandardNames& standard, bool is_linked)
    : unit_(unit),
      outline_(outline),
      uses_(uses),
      standard_(standard),
      is_linked_(is_linked),
      verdicts_(outline.declarations.size()),
      has_device_members_(outline.declarations.size()) {
  for (std::size_t i = 0; i < verdicts_.size(); ++i) {
    add_names(i);
  }
  for (std::size_t i = 0; i < verdicts_.size(); ++i) {
    if (!is_beyond_doubt(outline.declarations[i])) {
      examine(i);
    }
  }

  while (!changed_.empty()) {
    Name& name = names_.at(changed_.back());
    changed_.pop_back();
    const std::pair now(name.availability(false), name.availability(true));
    if (std::exchange(name.as_users_saw_it, now) == now) {
      continue;
    }
    for (const auto& [user, use] : name.users) {
      if (name.availability(use.sees_members) >= use.fails_at) {
        condemn(user, use.token, use.is_in_body);
      }
    }
  }
}

const std::vector<std::size_t>& HostCode::declarations_of(std::string_view name) const {
  const auto known = names_.find(name);
  return known != names_.end() ? known->second.declarations : no_declarations_;
}

bool HostCode::needs_host_code(const NameUse& use) const {
  const std::string_view word = unit_.text(use.token);
  const auto known = use.follows_std || is_builtin(word) ? names_.end() : names_.find(word);
  return known != names_.end() && known->second.availability(use.sees_members) >= use.fails_at;
}

bool HostCode::is_undeclared(const NameUse& use) const {
  const std::string_view word = unit_.text(use.token);
  if (use.follows_std) {
    return !standard_.offers(word);
  }
  return !names_.contains(word) && !is_builtin(word) && !outline_.namespaces.contains(word) &&
         !implicit_header_for(word, standard_.is_used_unqualified()) &&
         !(standard_.is_used_unqualified() && is_builtin_of_std(word));
}

bool HostCode::is_host_variable(const Declaration& declaration) const {
  const bool is_defined_here =
      !declaration.is_member() ||
      (declaration.is_static && is_listed("= {", unit_.text(declaration.name_at + 1)));
  const bool is_variable = declaration.kind == Kind::variable || declaration.has_objects;

  // Such a template is declared only for its type.
  const bool is_tag = declaration.is_template && unit_.text(declaration.template_end) == "extern";
  return is_variable && is_defined_here && !is_tag && !declaration.is_device && !declaration.is_const &&
         !declaration.is_constexpr && declaration.owner != Owner::toolkit;
}

bool HostCode::loses_body(std::size_t index) const {
  const Declaration& it = outline_.declarations[index];
  const std::size_t reason = verdicts_[index].body;
  if (!it.is_annotated()) {
    return reason != npos || (it.is_host && !it.is_constexpr);
  }

  // A template for the device may use a name that only its arguments bring along.
  const bool is_surely_an_error = !it.is_dependent || !is_word(unit_.text(reason)) ||
                                  follows_std(unit_, reason) || is_builtin(unit_.text(reason));
  return reason != npos && is_surely_an_error && !it.is_constexpr && !it.is_kernel;
}

Availability HostCode::Name::availability(bool with_members) const {
  for (std::size_t level = 0; level < availabilities; ++level) {
    if (outside_classes.at(level) > 0 || (with_members && members.at(level) > 0)) {
      return static_cast<Availability>(level);
    }
  }
  return Availability::whole;
}

void HostCode::add_names(std::size_t index) {
  const Declaration& it = outline_.declarations[index];
  if (it.is_member()) {
    has_device_members_[it.parent] = has_device_members_[it.parent] || it.is_device;
  }
  for (const std::string_view name : it.names) {
    if (it.owner != Owner::toolkit || (!it.is_member() && !is_host_library_name(name))) {
      names_[name].declarations.push_back(index);
    }
  }
  count(index, 1);
  if (is_constructed(it)) {
    names_of_objects_.insert(it.name());
  }
}

/// Adds a declaration to the counts of its names, or takes it away.
void HostCode::count(std::size_t index, int change) {
  const Declaration& it = outline_.declarations[index];
  const Availability availability = availability_of(index);

  // These only add to a name that something else declares.
  const bool only_names = it.body == npos && (it.kind == Kind::type || it.is_friend || it.is_using);
  if (it.is_special || it.is_specialization || it.kind == Kind::instantiation ||
      (only_names && availability != Availability::absent) ||
      (it.owner == Owner::toolkit && it.is_member())) {
    return;
  }

  const bool is_member = (it.is_member() && !it.is_friend) ||
                         (!it.qualifier.empty() && !outline_.namespaces.contains(it.qualifier));
  for (const std::string_view name : it.names) {
    if (const auto known = names_.find(name); known != names_.end()) {
      auto& counts = is_member ? known->second.members : known->second.outside_classes;
      counts.at(static_cast<std::size_t>(availability)) += change;
    }
  }
}

void HostCode::examine(std::size_t index) {
  const Declaration& it = outline_.declarations[index];
  const bool is_function = it.kind == Kind::function;
  if (it.is_specialization && (it.scope == "std" || it.qualifier == "std") && !standard_.offers(it.name())) {
    condemn(index, it.name_at, false);
  }

  // A using-declaration of such an object must go with it, whatever else has its name.
  if (is_constructed(it) || (it.is_using && !it.is_member() && names_of_objects_.contains(it.name()))) {
    condemn(index, it.name_at, false);
  }

  // Where a function may run on the device, what it throws is taken out of it instead.
  uses_.for_each_token(index, [&](std::size_t i) {
    const std::string_view token = unit_.text(i);
    const bool throws = token == "throw" && i > it.body && !it.is_constexpr && !it.is_annotated();
    const bool has_state = is_function && i > it.body && !it.is_annotated() &&
                           is_listed("static thread_local", token) &&
                           !is_listed("const constexpr __shared__", unit_.text(i + 1));
    if (throws || has_state || token == "<<<" || token == "try" || token == "typeid" ||
        token == "dynamic_cast" || (unit_.text(i + 1) == "(" && is_host_constraint(token))) {
      condemn(index, i, is_function);
    }
  });

  for (NameUse use : uses_.in(index)) {
    // A function for both sides may call one for the host, as long as the device never gets there.
    use.fails_at = it.is_annotated() ? std::max(use.fails_at, Availability::incomplete) : use.fails_at;
    const std::string_view word = unit_.text(use.token);
    const bool is_call = is_listed("( <", unit_.text(use.token + 1));
    const bool is_dynamic = it.kind == Kind::variable && !it.is_constexpr && !it.is_data_member() &&
                            is_evaluated_at_run_time(use);
    if (is_undeclared(use) || needs_host_code(use) || is_dynamic ||
        (is_call && is_runtime_call(word) && !names_.contains(word))) {
      condemn(index, use.token, use.is_in_body);
    } else if (const auto known = use.follows_std || is_builtin(word) ? names_.end() : names_.find(word);
               known != names_.end()) {
      known->second.users.emplace_back(index, use);
    }
  }
}

/// Says whether a declaration is of a constant that gets no value of its own, and so is an object with a
/// constructor.
bool HostCode::is_constructed(const Declaration& it) const {
  return it.kind == Kind::variable && it.is_const && !it.is_constexpr && !it.is_device && !it.is_member() &&
         !it.is_template && it.qualifier.empty() && it.owner != Owner::toolkit &&
         unit_.text(it.begin) != "extern" && is_listed("; (", unit_.text(it.name_at + 1)) &&
         !is_keyword(unit_.text(it.name_at - 1));
}

/// Says whether a use in an initialiser is surely no constant expression.
bool HostCode::is_evaluated_at_run_time(const NameUse& use) const {
  const std::vector<std::size_t>& found = declarations_of(unit_.text(use.token));
  const auto is_plain_function = [&](std::size_t index) {
    const Declaration& it = outline_.declarations[index];
    return it.kind == Kind::function && !it.is_constexpr && it.body != npos;
  };
  const bool is_unevaluated = is_listed("sizeof decltype noexcept", unit_.text(use.token - 2));
  if (is_unevaluated || use.follows_std) {
    return false;
  }
  if (unit_.text(use.token + 1) != "(") {
    return !use.sees_members && names_of_objects_.contains(unit_.text(use.token));
  }
  const auto is_users = [&](std::size_t index) { return outline_.declarations[index].owner == Owner::user; };
  return is_builtin_function(unit_.text(use.token))
             ? std::ranges::none_of(found, is_users)
             : !found.empty() && std::ranges::all_of(found, is_plain_function);
}

void HostCode::condemn(std::size_t index, std::size_t token, bool is_in_body) {
  std::size_t& reason = is_in_body ? verdicts_[index].body : verdicts_[index].head;
  const Declaration& it = outline_.declarations[index];

  // A class with device functions is meant for the device, so an error in its data is for NVRTC to report.
  if (reason != npos || (has_device_members_[index] && token >= outline_.declarations[index + 1].begin)) {
    return;
  }

  count(index, -1);
  reason = token;
  count(index, 1);
  changed_.insert(changed_.end(), it.names.begin(), it.names.end());
  if (it.is_data_member()) {
    condemn(it.parent, token, false);
  }
}

Availability HostCode::availability_of(std::size_t index) const {
  const Declaration& it = outline_.declarations[index];
  const Verdict& verdict = verdicts_[index];
  if (it.kind == Kind::type) {
    const bool is_class = it.members_end > index + 1;
    const Availability when_hidden = is_class ? Availability::incomplete : Availability::absent;
    return verdict.head == npos ? Availability::whole : when_hidden;
  }
  if (verdict.head != npos || is_host_variable(it)) {
    return Availability::absent;
  }
  if (it.kind != Kind::function) {
    return Availability::whole;
  }
  if (loses_body(index)) {
    return it.is_constexpr ? Availability::absent : Availability::uncallable;
  }

  // A template that is only declared, such as `declval`, serves in unevaluated expressions.
  const bool lacks_body = it.body == npos && !it.is_defaulted && !it.is_template && !is_linked_;
  return lacks_body && !it.is_annotated() && !it.is_constexpr ? Availability::uncallable
                                                              : Availability::whole;
}

}  // namespace kiln::compile
