#include "compile/prepare/standard_names.hpp"

#include <algorithm>
#include <array>

#include "compile/prepare/builtin_names.hpp"
#include "core/format.hpp"

namespace kiln::compile {
namespace {

/// standard_headers.cpp ends each header that wraps one of libcu++'s with an alias of this name.
constexpr std::string_view marker = "__kiln_names_of_libcudacxx";

struct HeaderNames {
  std::string_view header;
  std::string_view names;
  bool is_kilns;  ///< libcu++ has these names too, but not with the host's meaning
};

/// Under nvcc these come without an include, or with any header of the host's such as <vector>.
constexpr auto implicit_names = std::to_array<HeaderNames>({
    {"type_traits",
     "aligned_storage alignment_of as_const bool_constant common_type conditional conjunction decay declval "
     "disjunction enable_if exchange extent false_type in_place index_sequence index_sequence_for "
     "integer_sequence integral_constant invoke_result make_index_sequence make_integer_sequence make_pair "
     "make_signed make_unsigned negation pair rank result_of swap true_type underlying_type void",
     false},
    {"algorithm", "clamp copy copy_n equal fill fill_n lower_bound max min", false},
    {"functional", "equal_to greater greater_equal less less_equal minus multiplies plus", false},
    {"iterator", "advance begin data distance end iterator_traits next prev size", false},
    {"limits", "numeric_limits", true},
    {"cstddef", "byte to_integer", true},
    {"array", "array to_array", true},
    {"bitset", "bitset", true},
    {"complex", "complex", true},
    {"tuple",
     "apply forward_as_tuple ignore make_from_tuple make_tuple tie tuple tuple_cat tuple_element tuple_size",
     true},
    {"tuple", "get", false},
});

const HeaderNames* find_implicit(std::string_view name) {
  name.remove_suffix(name.ends_with("_t") || name.ends_with("_v") ? 2 : 0);
  const bool is_trait = name.starts_with("is_") || name.starts_with("add_") ||
                        (name.starts_with("remove_") && !name.ends_with("_if") && !contains(name, "copy"));
  const auto found = std::ranges::find_if(
      implicit_names, [&](const auto& it) { return is_trait || is_listed(it.names, name); });
  return found != implicit_names.end() ? &*found : nullptr;
}

}  // namespace

std::optional<std::string_view> implicit_header_for(std::string_view name, bool follows_std) {
  if (const HeaderNames* const found = follows_std ? find_implicit(name) : nullptr) {
    return found->header;
  }
  if (name.starts_with("FLT_") || name.starts_with("DBL_")) {
    return "cfloat";
  }

  const bool is_limit = name.ends_with("_MAX") || name.ends_with("_MIN") || name.ends_with("_C");
  const bool is_of_integers =
      name.starts_with("INT") || name.starts_with("UINT") || name.starts_with("PTRDIFF");
  const bool is_format = name.size() > 4 && name.starts_with("PRI") && is_digit(name[4]);
  return (is_limit && is_of_integers) || is_format || name == "SIZE_MAX" ? std::optional("cstdint")
                                                                         : std::nullopt;
}

bool follows_std(const TranslationUnit& unit, std::size_t index) {
  return unit.text(index - 1) == "::" && unit.text(index - 2) == "std" &&
         (unit.text(index - 3) != "::" || unit.text(index - 4) != "cuda");
}

bool is_host_library_name(std::string_view name) {
  return name.starts_with("basic_") || name.ends_with("stream") || name.ends_with("buf") ||
         name.ends_with("_clock") ||
         is_listed("allocator ios ios_base string wstring vector function shared_ptr unique_ptr exception",
                   name);
}

StandardNames::StandardNames(const TranslationUnit& unit, const Outline& outline)
    : unit_(unit), outline_(outline) {
  for (const Declaration& declaration : outline.declarations) {
    if (!declaration.is_member()) {
      add(declaration);
    }
  }
}

void StandardNames::add(const Declaration& declaration) {
  const bool is_in_std =
      declaration.scope == "std" || (declaration.name_at != npos && follows_std(unit_, declaration.name_at));
  if (declaration.kind == Declaration::Kind::check) {
    has_using_directive_ = has_using_directive_ || (unit_.text(declaration.end - 2) == "std" &&
                                                    !is_listed("cuda", unit_.text(declaration.end - 4)));
  } else if (declaration.name() == marker) {
    markers_.push_back(declaration.begin);
  } else if (is_in_std && declaration.is_specialization) {
    if (declaration.kind == Declaration::Kind::type) {
      specialized_.insert(declaration.name());
    }
  } else if (std::string_view inner = declaration.scope; consume(inner, "cuda::std::")) {
    in_libcudacxx_.try_emplace(leading_word(inner), declaration.begin);
  } else if (consume(inner, "std::")) {
    in_std_.try_emplace(leading_word(inner), declaration.begin);
  } else if (declaration.qualifier.empty() || declaration.kind == Declaration::Kind::alias) {
    add_names(declaration, is_in_std);
  }
}

void StandardNames::add_names(const Declaration& declaration, bool is_in_std) {
  for (const std::string_view name : declaration.names) {
    if (declaration.scope == "std") {
      in_std_.try_emplace(name, declaration.begin);
    } else if (declaration.scope == "cuda::std") {
      in_libcudacxx_.try_emplace(name, declaration.begin);
      if (declaration.kind == Declaration::Kind::function) {
        functions_.insert(name);
      }
    } else if (declaration.owner == Owner::user && !is_in_std) {
      users_names_.insert(name);
    }
  }
}

bool StandardNames::offers(std::string_view name) const {
  return is_builtin_of_std(name) || in_std_.contains(name) || find_implicit(name) != nullptr ||
         is_imported(name);
}

bool StandardNames::is_imported(std::string_view name) const {
  if (!in_libcudacxx_.contains(name) || markers_.empty() || name.starts_with('_') || is_keyword(name)) {
    return false;
  }
  const HeaderNames* const implicit = find_implicit(name);
  const bool joins_overloads = name == "get" || name == "swap";
  return (joins_overloads || !in_std_.contains(name)) && !is_builtin_of_std(name) &&
         !is_host_library_name(name) && (implicit == nullptr || !implicit->is_kilns);
}

StandardNames::Places StandardNames::find_uses(const TokenEdits& edits) const {
  Places uses;
  for (const Declaration& declaration : outline_.declarations) {
    const bool is_in_view = !declaration.is_member() && declaration.owner != Owner::toolkit;
    for (std::size_t i = declaration.begin; is_in_view && i < declaration.end; ++i) {
      const std::string_view word = unit_.text(i);
      if (!is_word(word) || edits.is_hidden(i)) {
        continue;
      }

      // A name without `std::` may be anyone's, so it is no reason to add a header.
      const bool is_specialized =
          i == declaration.name_at && declaration.is_specialization && declaration.scope == "std";
      const bool sees_std =
          declaration.scope == "std" || (has_using_directive_ && declaration.owner == Owner::user);
      if (follows_std(unit_, i) || is_specialized) {
        std::size_t& first = uses.try_emplace(word, i).first->second;
        first = std::min(first, i);
      } else if (sees_std && !is_listed(":: . ->", unit_.text(i - 1)) &&
                 (word == "swap" || !users_names_.contains(word)) &&
                 (word == "min" || word == "max" || !is_builtin(word))) {
        uses.try_emplace(word, npos);
      }
    }
  }
  return uses;
}

std::set<std::string_view> StandardNames::declare_used(TokenEdits& edits) const {
  std::set<std::string_view> headers;
  std::map<std::size_t, std::string> templates;  // They go first, since their `_v` and `_t` name them.
  std::map<std::size_t, std::string> others;
  for (const auto& [name, first_use] : find_uses(edits)) {
    std::size_t declared = in_std_.contains(name) ? in_std_.at(name) : npos;
    auto place =
        is_imported(name) ? std::ranges::upper_bound(markers_, in_libcudacxx_.at(name)) : markers_.end();
    declared = std::min(declared, place != markers_.end() ? *place : npos);

    // A using-declaration sees only the overloads before it, so a function gets one after each later header
    // too.
    for (; place != markers_.end(); place = functions_.contains(name) ? place + 1 : markers_.end()) {
      (specialized_.contains(name) ? templates : others)[*place] += declaration_of(name);
    }
    if (const auto header = implicit_header_for(name, true); header && first_use < declared) {
      headers.insert(*header);
    }
  }

  for (const std::size_t place : markers_) {
    edits.insert_before(place, templates[place] + others[place]);
  }
  share_iterator_traits(edits);
  return headers;
}

/// Under nvcc, libcu++ heeds the specializations of `std::iterator_traits`, and Thrust relies on that. Under
/// NVRTC it needs a twin of each in its own namespace.
void StandardNames::share_iterator_traits(TokenEdits& edits) const {
  const auto head_of = [&](const Declaration& it) {
    return without_spaces(unit_.spell(it.name_at, it.body));
  };
  std::set<std::string> shared;
  for (const bool follows_std : {false, true}) {
    for (const Declaration& it : outline_.declarations) {
      const bool is_traits = it.name() == "iterator_traits" && it.kind == Declaration::Kind::type &&
                             it.is_specialization && it.is_template && it.body < it.end &&
                             it.name_at < it.body && unit_.text(it.body) == "{";
      if (is_traits && (it.scope == "std") == follows_std && shared.insert(head_of(it)).second &&
          follows_std && !edits.is_hidden(it.body)) {
        edits.insert_after(
            it.end - 1,
            formatted("}} {0} struct cuda::std::{1} : ::std::{1} {{}}; namespace std {{",
                      unit_.spell(it.template_at, it.template_end), unit_.spell(it.name_at, it.body)));
      }
    }
  }
}

std::string StandardNames::declaration_of(std::string_view name) const {
  const std::string_view trait = name.substr(0, name.size() - 2);
  if (specialized_.contains(name)) {
    return formatted("template <class... __T> struct {0} : ::cuda::std::{0}<__T...> {{}}; ", name);
  }
  if (name.ends_with("_v") && specialized_.contains(trait)) {
    return formatted("template <class... __T> constexpr auto {} = {}<__T...>::value; ", name, trait);
  }
  if (name.ends_with("_t") && specialized_.contains(trait)) {
    return formatted("template <class... __T> using {} = typename {}<__T...>::type; ", name, trait);
  }
  return outline_.scopes.contains(formatted("cuda::std::{}", name))
             ? formatted("namespace {0} = ::cuda::std::{0}; ", name)
             : formatted("using ::cuda::std::{}; ", name);
}

}  // namespace kiln::compile
