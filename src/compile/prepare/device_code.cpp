#include "compile/prepare/device_code.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "compile/prepare/builtin_names.hpp"
#include "compile/prepare/hiding.hpp"
#include "compile/prepare/host_overloads.hpp"
#include "core/format.hpp"

namespace kiln::compile {
namespace {

using Kind = Declaration::Kind;

/// The language itself looks up these names, for operators, range-based loops and structured bindings.
constexpr std::string_view implied_names = "operator begin end get tuple_size tuple_element";

/// How a name was reached, from the least to the most.
enum class Reach : std::uint8_t {
  none,
  by_toolkit,  ///< a header of the toolkit has the word, which tells little about a function of the host's
  mentioned,
  needed,  ///< device code cannot compile without it, so it is better to show NVRTC's error in it than to
           ///< hide it
};

class Selection {
 public:
  Selection(const TranslationUnit& unit, const Outline& outline, const NameUses& uses, const HostCode& host)
      : unit_(unit),
        outline_(outline),
        all_(outline.declarations),
        uses_(uses),
        host_(host),
        extents_(all_.size()),
        is_needed_(all_.size()) {}

  void reach(std::string_view name, Reach how) {
    const std::vector<std::size_t>& declarations = host_.declarations_of(name);
    if (!declarations.empty() && reached_[name] < how) {
      reached_[name] = how;
      waiting_.insert(waiting_.end(), declarations.begin(), declarations.end());
    }
  }

  void settle() {
    for (std::size_t index = 0; index < all_.size(); index = all_[index].members_end) {
      if (all_[index].owner == Owner::toolkit) {
        follow_toolkit(all_[index]);
      }
      waiting_.push_back(index);
    }
    while (!waiting_.empty()) {
      const std::size_t index = waiting_.back();
      waiting_.pop_back();
      consider(index);
    }
  }

  [[nodiscard]] std::vector<Choice> choices() const {
    std::vector<Choice> choices;
    for (std::size_t index = 0; index < all_.size(); ++index) {
      choices.push_back({extents_[index], reach_of(all_[index]) >= Reach::mentioned});
    }
    return choices;
  }

  DeviceCode result() && {
    for (std::size_t index = 0; index < all_.size();
         index = extents_[index] == Extent::whole ? index + 1 : all_[index].members_end) {
      note_reason(index);
    }
    return std::move(result_);
  }

 private:
  /// Reaches the words of a declaration that NVRTC reads as it is. Where CUB names something of Thrust's, as
  /// in `thrust::detail::name`, it surely needs that.
  void follow_toolkit(const Declaration& it) {
    bool is_of_thrust = false;
    for (std::size_t i = it.begin; i < it.end; ++i) {
      const bool continues_name = unit_.text(i) == "::" || unit_.text(i - 1) == "::";
      is_of_thrust = unit_.text(i) == "thrust" || (is_of_thrust && continues_name);
      if (is_word(unit_.text(i))) {
        reach(unit_.text(i), is_of_thrust ? Reach::mentioned : Reach::by_toolkit);
      }
    }
  }

  [[nodiscard]] Reach reach_of(const Declaration& it) const {
    Reach best = Reach::none;
    for (const std::string_view name : it.names) {
      const auto known = reached_.find(name);
      best = known != reached_.end() ? std::max(best, known->second) : best;
    }
    return best;
  }

  /// Says whether a declaration defines a member outside its class, as `void Pair::swap()` does.
  [[nodiscard]] bool is_outside_its_class(const Declaration& it) const {
    return !it.qualifier.empty() && !it.is_member() && it.kind != Kind::alias &&
           !outline_.namespaces.contains(it.qualifier) &&
           std::ranges::any_of(host_.declarations_of(it.qualifier), [&](std::size_t i) {
             return all_[i].kind == Kind::type && all_[i].owner != Owner::toolkit;
           });
  }

  /// Says whether the source declares a name that kiln's headers would, as one written for bare NVRTC may. A
  /// class that kiln only declares also yields to the toolkit's.
  [[nodiscard]] bool yields_to_source(const Declaration& it) const {
    const auto is_sources = [&](std::size_t index) {
      const Declaration& other = all_[index];

      const bool is_rival = other.owner == Owner::user ||
                            (other.owner == Owner::toolkit && it.kind == Kind::type && it.body == npos);
      return is_rival && !other.is_member() && other.scope == it.scope && !other.is_using &&
             !other.is_specialization && other.qualifier.empty() &&
             (other.kind != Kind::function || it.scope.empty()) &&
             (other.kind != Kind::alias ||
              unit_.spell(it.begin, it.end) != unit_.spell(other.begin, other.end));
    };
    return it.owner == Owner::kiln && !it.is_member() && it.kind != Kind::function && !it.is_specialization &&
           std::ranges::any_of(host_.declarations_of(it.name()), is_sources);
  }

  /// Says whether a declaration outside classes is compiled even if nothing uses it. In a header, a template
  /// or a function for both sides is not, since most of those are for other programs.
  [[nodiscard]] bool is_root(const Declaration& it) const {
    if (it.owner != Owner::user || it.is_member()) {
      return false;
    }
    if (it.kind == Kind::instantiation) {
      return std::ranges::any_of(host_.declarations_of(it.name()),
                                 [&](std::size_t i) { return all_[i].is_annotated(); });
    }
    const bool is_in_source = &unit_.file_of(it.begin) == unit_.source;
    return it.is_annotated() && (is_in_source || (!it.is_dependent && (!it.is_host || host_.is_linked())));
  }

  /// Says whether anything of a declaration is kept, given what has been reached so far.
  [[nodiscard]] bool is_wanted(std::size_t index) const {
    const Declaration& it = all_[index];
    const HostCode::Verdict& verdict = host_.verdict(index);
    const bool is_sound = verdict.head == npos && verdict.body == npos;
    if (it.kind == Kind::unknown || it.kind == Kind::check || (it.is_member() && it.kind != Kind::function)) {
      return true;
    }
    if (is_root(it) || (it.is_member() && it.is_annotated() && is_sound && it.owner != Owner::library)) {
      return true;
    }
    if (it.is_member() && (it.is_special || it.is_virtual)) {
      return true;
    }

    const bool may_serve_toolkit =
        it.is_annotated() || it.is_constexpr || it.is_specialization || it.owner == Owner::kiln;
    const bool is_users_or_kilns = it.owner != Owner::library;
    return reach_of(it) >= (may_serve_toolkit && is_users_or_kilns ? Reach::by_toolkit : Reach::mentioned) &&
           !yields_to_source(it);
  }

  /// Returns how much is kept of a declaration that is wanted. Host code that is kept whole is for NVRTC to
  /// report.
  [[nodiscard]] Extent extent_for(std::size_t index) const {
    const Declaration& it = all_[index];
    const std::size_t host_token = host_.verdict(index).head;
    const bool has_host_head = host_token != npos;
    if (it.is_data_member()) {
      return Extent::whole;
    }
    if (it.kind == Kind::variable && host_.is_host_variable(it)) {
      return Extent::nothing;
    }

    // A constructor cannot have a stub for its body, since it must initialise its members.
    const Extent without_body = it.is_special && !it.is_member() ? Extent::nothing : Extent::head;
    if (it.kind == Kind::function && it.is_host && !it.is_device && !it.is_constexpr) {
      return has_host_head ? Extent::nothing : without_body;
    }
    if ((reach_of(it) == Reach::needed && !it.is_special) ||
        (has_host_head && may_be_chosen(unit_, outline_, host_, index))) {
      return Extent::whole;
    }

    // A class with host code among its bases or data stays declared.
    if (has_host_head) {
      const bool is_class = it.kind == Kind::type && it.members_end > index + 1;
      const bool can_be_declared =
          host_token > it.body && (it.is_specialization || !is_outside_its_class(it));
      return is_class && can_be_declared ? Extent::head : Extent::nothing;
    }
    if (it.kind != Kind::function || !host_.loses_body(index)) {
      return Extent::whole;
    }

    // A stub cannot be constexpr. It is still better than none where another overload would be called
    // instead.
    const bool is_overloaded =
        it.owner == Owner::user && !it.is_special && host_.declarations_of(it.name()).size() > 1;
    return it.is_constexpr && !is_overloaded ? Extent::nothing : without_body;
  }

  void consider(std::size_t index) {
    const Declaration& it = all_[index];
    if (it.owner == Owner::toolkit || (it.is_member() && extents_[it.parent] != Extent::whole) ||
        !is_wanted(index)) {
      return;
    }
    if (is_outside_its_class(it) && !whole_classes_.contains(it.qualifier)) {
      awaiting_class_[it.qualifier].push_back(index);
      if (it.is_annotated() && it.owner == Owner::user) {
        reach(it.qualifier, Reach::mentioned);
      }
      return;
    }

    const Extent extent = extent_for(index);
    if (extent > extents_[index]) {
      extents_[index] = extent;
      follow_words(index);
    }
    const bool is_for_device_alone = it.is_annotated() && !it.is_host && it.owner == Owner::user;
    if (extent == Extent::whole && !is_needed_[index] &&
        (is_for_device_alone || reach_of(it) == Reach::needed)) {
      is_needed_[index] = true;
      follow_needs(index);
    }
  }

  /// Reaches the words of a declaration that is kept.
  void follow_words(std::size_t index) {
    const Declaration& it = all_[index];
    const bool is_whole = extents_[index] == Extent::whole;

    // A definition needs the earlier declarations of its name, and a specialization its template.
    const bool needs_own_name = !it.is_member() || it.is_virtual || it.is_friend;
    uses_.for_each_token(index, [&](std::size_t i) {
      if ((is_whole || i < it.body) && is_word(unit_.text(i)) && (i != it.name_at || needs_own_name)) {
        reach(unit_.text(i), Reach::mentioned);
      }
    });

    if (is_whole && it.owner != Owner::kiln) {
      note_missing_headers(index);
    }

    if (is_whole && it.members_end > index + 1) {
      for (std::size_t member = index + 1; member < it.members_end; member = all_[member].members_end) {
        waiting_.push_back(member);
      }
      whole_classes_.insert(it.names.begin(), it.names.end());
      const std::vector<std::size_t> definitions = std::exchange(awaiting_class_[it.name()], {});
      waiting_.insert(waiting_.end(), definitions.begin(), definitions.end());
    }
  }

  void note_missing_headers(std::size_t index) {
    for (const NameUse& use : uses_.in(index)) {
      const std::string_view word = unit_.text(use.token);
      const auto header = implicit_header_for(word, true);
      if (header && !use.follows_std && !host_.is_undeclared(use) && !is_builtin(word) &&
          host_.declarations_of(word).empty()) {
        result_.missing_headers.insert(*header);
      }
    }
  }

  /// Brings back the host code that a declaration for the device cannot do without.
  void follow_needs(std::size_t index) {
    const Declaration& it = all_[index];
    for (const NameUse& use : uses_.in(index)) {
      const std::string_view word = unit_.text(use.token);
      if (host_.needs_host_code(use)) {
        reach(word, Reach::needed);
      }
      result_.needs_device_runtime =
          result_.needs_device_runtime || (it.is_annotated() && unit_.text(use.token + 1) == "(" &&
                                           is_runtime_call(word) && host_.declarations_of(word).empty());
    }
    uses_.for_each_token(index, [&](std::size_t i) {
      result_.needs_device_runtime =
          result_.needs_device_runtime || (it.is_annotated() && unit_.text(i) == "<<<");
    });
    for (std::size_t member = index + 1; member < it.members_end; member = all_[member].members_end) {
      if (all_[member].is_data_member()) {
        follow_needs(member);
      }
    }
  }

  void note_reason(std::size_t index) {
    const Declaration& it = all_[index];
    if (extents_[index] == Extent::whole || reach_of(it) < Reach::mentioned || it.owner == Owner::kiln ||
        it.owner == Owner::toolkit || it.name_at == npos) {
      return;
    }

    const std::size_t token = std::min(host_.verdict(index).head, host_.verdict(index).body);
    std::string reason;
    if (token == it.name_at && !it.is_using) {
      reason = formatted("at {} it is an object that is not `constexpr`", unit_.place_of(token));
    } else if (token != npos) {
      reason = formatted("it has `{}{}` at {}", follows_std(unit_, token) ? "std::" : "", unit_.text(token),
                         unit_.place_of(token));
    } else if (it.is_host || host_.is_host_variable(it)) {
      reason = formatted("at {} it is {}", unit_.place_of(it.name_at),
                         it.is_host ? "`__host__`" : "neither const nor `__device__`");
    }
    if (!reason.empty()) {
      result_.reasons.try_emplace(std::string(it.name()),
                                  formatted("`{}` is host code, because {}.", it.name(), reason));
    }
  }

  const TranslationUnit& unit_;
  const Outline& outline_;
  const std::vector<Declaration>& all_;
  const NameUses& uses_;
  const HostCode& host_;

  std::vector<Extent> extents_;
  std::vector<bool> is_needed_;
  std::unordered_map<std::string_view, Reach> reached_;
  std::vector<std::size_t> waiting_;  // the declarations to consider, perhaps again
  std::unordered_set<std::string_view> whole_classes_;
  std::unordered_map<std::string_view, std::vector<std::size_t>> awaiting_class_;
  DeviceCode result_;
};

}  // namespace

DeviceCode keep_device_code(const TranslationUnit& unit, const Outline& outline, const NameUses& uses,
                            const HostCode& host, const std::vector<std::string_view>& roots,
                            TokenEdits& edits) {
  Selection selection(unit, outline, uses, host);
  for (const std::vector<std::string_view>& words : {split(implied_names, " "), roots}) {
    for (const std::string_view word : words) {
      selection.reach(word, Reach::mentioned);
    }
  }
  selection.settle();
  hide_declarations(unit, outline, host, selection.choices(), edits);
  return std::move(selection).result();
}

}  // namespace kiln::compile
