// Divides a translation unit into the declarations of its namespaces and classes. It does not parse
// statements, expressions or types.
#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "compile/prepare/brackets.hpp"
#include "core/text.hpp"

namespace kiln::compile {

/// The words before and after a declaration's name that matter for hiding it.
struct Specifiers {
  bool is_device = false;  ///< `__device__`, or a variable in any of the device's memories
  bool is_kernel = false;
  bool is_host = false;
  bool is_const = false;
  bool is_constexpr = false;
  bool is_static = false;
  bool is_virtual = false;
  bool is_friend = false;
  bool is_typedef = false;
  bool is_template = false;
};

struct Declaration : Specifiers {
  enum class Kind : std::uint8_t {
    function,
    variable,
    type,           ///< a class or an enumeration
    alias,          ///< a typedef, a using-declaration or a concept
    instantiation,  ///< an explicit one
    check,          ///< a `static_assert` or a using-directive, which has no name
    unknown,        ///< what could not be read, and is left for NVRTC
  };

  Kind kind = Kind::unknown;
  Owner owner = Owner::user;

  // These are indices of tokens.
  std::size_t begin = 0;
  std::size_t template_at = npos;   ///< the last `template` before its name
  std::size_t template_end = npos;  ///< past the parameters of that
  std::size_t name_at = npos;
  std::size_t body = npos;      ///< where a function's definition starts, or a type's bases and members do
  std::size_t body_end = npos;  ///< past a type's closing brace
  std::size_t end = 0;

  /// These are the names that it declares, as `a` and `b` in `int a, b;`. An operator is called "operator",
  /// and a constructor or destructor like its class.
  std::vector<std::string_view> names = {};

  std::string_view scope = {};      ///< its namespace, such as "cuda::std", without those that are inline
  std::string_view qualifier = {};  ///< the class or namespace that is written before its name
  std::size_t parent = npos;        ///< the index of the class that it is in
  std::size_t members_end = 0;      ///< the declarations after it and before this index are within it

  bool is_dependent = false;  ///< it has template parameters, or a class around it has
  bool is_using = false;      ///< a using-declaration, whose name something else declares
  bool has_tag = false;       ///< a type has a name of its own
  bool is_specialization = false;
  bool is_special = false;    ///< a constructor, a destructor or a deduction guide
  bool is_defaulted = false;  ///< it ends in `= default`, `= delete` or `= 0`
  bool has_objects = false;   ///< a type's definition also declares variables or members

  [[nodiscard]] std::string_view name() const { return names.empty() ? std::string_view() : names.front(); }
  [[nodiscard]] bool is_annotated() const { return is_device || is_kernel; }
  [[nodiscard]] bool is_member() const { return parent != npos; }

  /// Says whether it takes up room in the objects of its class. An anonymous union does.
  [[nodiscard]] bool is_data_member() const {
    const bool is_anonymous = kind == Kind::type && !has_tag && !is_typedef && names.empty();
    return is_member() && !is_static && (kind == Kind::variable || has_objects || is_anonymous);
  }
};

struct Outline {
  std::vector<Declaration> declarations;  ///< in the order in which they start
  std::set<std::string_view> namespaces;  ///< each by its own name
  std::set<std::string> scopes;
};

Outline read_outline(const TranslationUnit& unit, const Brackets& brackets);

}  // namespace kiln::compile
