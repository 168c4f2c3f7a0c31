// A mangled symbol as a tree, which itanium_tree.cpp reads and itanium.cpp spells out.
#pragma once

#include <deque>
#include <exception>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::itanium {

enum class Kind {
  name,            ///< Only text.
  pattern,         ///< Text in which '@' stands for the next child, and '$' for the same as an operand.
  scoped,          ///< A pattern: scope, member.
  tagged,          ///< A pattern: name, ABI tag.
  braced,          ///< A pattern: type, list of initialisers.
  fold,            ///< A pattern whose operand shows whole packs.
  lambda,          ///< List of parameters. The number counts from 1.
  list,            ///< Parameters, template arguments, or a pack of those.
  instance,        ///< Template, list of arguments.
  parameter,       ///< Stands for the template argument of that number.
  expansion,       ///< What is repeated for each element of a pack.
  pack_size,       ///< What names the pack.
  function,        ///< Name, result, list of parameters, template arguments. The text holds the qualifiers.
  qualified,       ///< Type. The text holds the qualifiers.
  pointer,         ///< Target.
  reference,       ///< Target. The text is "&" or "&&".
  member_pointer,  ///< Class, the member's type.
  array,           ///< Bound, element.
};

/// A node that the symbol refers back to has several parents. A function's children are null where it lacks
/// them.
struct Node {
  Kind kind;
  std::string text;
  std::vector<const Node*> children;
  std::size_t number = 0;
};

/// Thrown for a symbol whose spelling is not certain to be GCC's.
struct Refusal : std::exception {};

inline void require(bool condition) {
  if (!condition) {
    throw Refusal();
  }
}

/// The root of the tree for `encoding`, which is a symbol without its "_Z". `nodes` owns the tree.
const Node& read_tree(std::string_view encoding, std::deque<Node>& nodes);

}  // namespace kiln::itanium
