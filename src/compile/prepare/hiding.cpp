#include "compile/prepare/hiding.hpp"

#include <set>
#include <string>
#include <tuple>
#include <unordered_set>

#include "core/format.hpp"

namespace kiln::compile {
namespace {

class Hiding {
 public:
  Hiding(const TranslationUnit& unit, const Outline& outline, const HostCode& host,
         const std::vector<Choice>& choices, TokenEdits& edits)
      : unit_(unit), all_(outline.declarations), host_(host), choices_(choices), edits_(edits) {
    for (std::size_t index = 0; index < all_.size(); ++index) {
      const Declaration& it = all_[index];
      if (choices[index].extent != Extent::nothing || it.owner == Owner::toolkit) {
        kept_names_.insert(it.names.begin(), it.names.end());
        for (const std::string_view name : it.names) {
          declared_.emplace(it.scope, it.parent, name);
        }
      }
    }
  }

  void hide_all() {
    for (std::size_t index = 0; index < all_.size();) {
      const Declaration& it = all_[index];
      const Choice& choice = choices_[index];
      if (it.owner != Owner::toolkit && choice.extent == Extent::nothing) {
        edits_.replace(it.begin, it.end, stand_in_for(it, choice.is_reached));
      } else if (it.owner != Owner::toolkit && it.kind == Declaration::Kind::function) {
        trim_function(it, choice.extent);
      } else if (it.owner != Owner::toolkit && it.kind == Declaration::Kind::type) {
        trim_type(it, choice.extent);
      }
      index = choice.extent == Extent::whole ? index + 1 : it.members_end;
    }
  }

 private:
  void trim_function(const Declaration& it, Extent extent) {
    const bool has_stub = extent == Extent::head && it.body != npos;
    for (std::size_t i = it.begin; i < std::min(it.body, it.end); ++i) {
      const std::string_view token = unit_.text(i);
      if ((token == "__host__" && !it.is_device) || (token == "constexpr" && has_stub)) {
        edits_.hide(i, i + 1);
      } else if (token == "static" && it.owner == Owner::user && !it.is_member()) {
        // Its only callers may be hidden.
        edits_.insert_after(i, "__attribute__((unused))");
      }
    }
    if (has_stub) {
      edits_.replace(it.body, it.end, stub_for(it));
    }
  }

  void trim_type(const Declaration& it, Extent extent) {
    if (host_.is_host_variable(it)) {
      edits_.hide(it.body_end, it.end - 1);
      if (it.is_static) {
        edits_.hide(it.begin, it.begin + 1);
      }
    }
    if (extent == Extent::head && it.body != npos) {
      const bool is_final = unit_.text(it.body - 1) == "final";
      edits_.replace(it.body - (is_final ? 1 : 0), it.body_end,
                     it.has_tag ? "" : formatted("__kiln_host_{}", it.begin));
    }
  }

  /// Returns what takes the place of a host function's body. If device code does call it, the link fails and
  /// names it.
  static std::string stub_for(const Declaration& it) {
    if (it.is_virtual) {
      return "{ for (;;) { __trap(); } }";
    }
    if (it.is_special) {
      return ";";
    }
    return formatted("{{ void __kiln_host_function_{0}(); for (;;) {{ __kiln_host_function_{0}(); }} }}",
                     it.name());
  }

  /// Returns what takes the place of a whole declaration, which is mostly nothing.
  std::string stand_in_for(const Declaration& it, bool is_reached) {
    const bool is_method = it.is_member() && it.kind == Declaration::Kind::function;

    // These give their class its layout.
    if (is_method && it.is_virtual) {
      return virtual_stand_in_for(it);
    }
    if (is_method && it.is_special) {
      return formatted("{0}(struct __kiln_host_{1}*, __kiln_host_{1}*);", it.name(), it.begin);
    }

    const bool declares_names = it.qualifier.empty() && !it.is_specialization && !it.is_using &&
                                !it.is_friend && it.name() != "operator";
    if (!is_reached || !declares_names || it.owner != Owner::user ||
        (it.is_member() && !all_[it.parent].has_tag)) {
      return "";
    }

    // A template may test whether its class has such a method.
    if (is_method) {
      return is_first_in_scope(it, it.name())
                 ? formatted("static struct __kiln_host_code* {}(...);", it.name())
                 : "";
    }

    // Without this variable, which cannot be used, the name would find one of an outer scope or a base class.
    std::string text;
    for (const std::string_view name : it.names) {
      const bool may_shadow = it.kind != Declaration::Kind::function &&
                              it.kind != Declaration::Kind::instantiation && kept_names_.contains(name);
      if (may_shadow && is_first_in_scope(it, name)) {
        text += formatted("{0} struct __kiln_host_code_{1} {1};", it.is_member() ? "static" : "extern", name);
      }
    }
    return text;
  }

  /// The stand-in of an override has the name of the one that it overrides, so the same classes are abstract.
  std::string virtual_stand_in_for(const Declaration& it) {
    const bool is_pure = unit_.text(it.end - 3) == "=" && unit_.text(it.end - 2) == "0";
    const std::string_view name = it.is_special ? "destructor" : it.name();
    return virtuals_.emplace(it.parent, name).second
               ? formatted("virtual void __kiln_host_{}() {}", name, is_pure ? "= 0;" : "{}")
               : "";
  }

  bool is_first_in_scope(const Declaration& it, std::string_view name) {
    return declared_.emplace(it.scope, it.parent, name).second;
  }

  const TranslationUnit& unit_;
  const std::vector<Declaration>& all_;
  const HostCode& host_;
  const std::vector<Choice>& choices_;
  TokenEdits& edits_;

  std::unordered_set<std::string_view> kept_names_;
  std::set<std::tuple<std::string_view, std::size_t, std::string_view>>
      declared_;                                                 // by namespace, class and name
  std::set<std::pair<std::size_t, std::string_view>> virtuals_;  // by class and name
};

}  // namespace

void hide_declarations(const TranslationUnit& unit, const Outline& outline, const HostCode& host,
                       const std::vector<Choice>& choices, TokenEdits& edits) {
  Hiding(unit, outline, host, choices, edits).hide_all();
}

}  // namespace kiln::compile
