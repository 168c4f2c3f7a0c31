// Spells out the tree of a symbol, with GCC's spaces and parentheses.
#include "core/itanium.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "core/itanium_tree.hpp"
#include "core/text.hpp"

namespace kiln::itanium {
namespace {

constexpr std::size_t max_symbol_length = 1 << 16;
constexpr std::size_t max_depth = 256;

/// Substitutions can double the text every few characters. This bounds the lengths of all its parts together.
constexpr std::size_t max_work = 1 << 21;
constexpr std::size_t work_per_node = 16;

/// Stands where an empty pack ended a list, until the text is complete. GCC puts no space between ">>" there.
constexpr char empty_pack = '\0';

constexpr std::size_t whole_pack = npos;

/// Text with a gap for a declarator, such as "int const" and " [3]".
struct Spelling {
  std::string left;
  std::string qualifiers = {};  ///< They follow `left`.
  std::string right = {};
  Kind outermost = Kind::name;

  [[nodiscard]] std::string before_gap() const { return left + qualifiers; }
};

/// What a node's place in the tree means for its spelling.
struct Place {
  const Node* arguments = nullptr;  ///< What template parameters stand for.
  std::size_t depth = 0;
  bool in_lambda = false;    ///< Template parameters are the lambda's `auto`s.
  bool in_compound = false;  ///< Part of a type that is yet to get a '*', a bound or the like.

  [[nodiscard]] Place compound() const { return {arguments, depth, in_lambda, true}; }
  [[nodiscard]] Place bracketed() const { return {arguments, depth, in_lambda, false}; }
  [[nodiscard]] Place with(const Node* others) const { return {others, depth, in_lambda, in_compound}; }
};

/// Applies a declarator such as "*", which binds less tightly than parameters and bounds do.
Spelling declare(const Spelling& target, Kind kind, const std::string& declarator) {
  const std::string left = target.before_gap();
  require(!left.empty());

  const bool is_member = kind == Kind::member_pointer;
  if (target.outermost != Kind::function && target.outermost != Kind::array) {
    return {left + (is_member ? " " : "") + declarator, "", target.right, kind};
  }

  const bool is_tight =
      target.outermost == Kind::function && (left.ends_with(' ') || (left.ends_with('*') && !is_member));
  return {left + (is_tight ? "(" : " (") + declarator, "", ')' + target.right, kind};
}

/// A qualifier that the type has already is written once. Those of an array go to its elements.
Spelling qualify(Spelling type, const std::string& qualifiers) {
  const auto words = split(qualifiers, " ");
  for (const std::string_view word : words) {
    type.qualifiers = replace_all(type.qualifiers, ' ' + std::string(word), "");
  }

  require(type.outermost != Kind::function);
  if (type.outermost == Kind::array) {
    require(words.size() == 1 && type.qualifiers.empty());  // GCC's order of several depends on the rank
  } else {
    type.outermost = Kind::qualified;
  }
  type.qualifiers += qualifiers;
  return type;
}

class Speller {
 public:
  std::string text(const Node& node, Place place) {
    const Spelling spelling = spell(node, place);
    // GCC would move the declarator of the outer type into this one's gap.
    require(!place.in_compound || (spelling.right.empty() && spelling.qualifiers.empty()));
    return spelling.before_gap() + spelling.right;
  }

 private:
  void charge(std::size_t characters) {
    work_ += work_per_node + characters;
    require(work_ <= max_work);
  }

  Spelling spell(const Node& node, Place place) {
    // A template parameter can lead back to a node that contains it. GCC follows that once.
    require(++place.depth <= max_depth && std::ranges::count(path_, &node) < 2);
    path_.push_back(&node);
    Spelling spelling = spell_kind(node, place);
    path_.pop_back();
    charge(spelling.left.size() + spelling.right.size());
    return spelling;
  }

  Spelling spell_kind(const Node& node, Place place) {
    const auto& children = node.children;
    switch (node.kind) {
      case Kind::name:
        return {node.text};
      case Kind::scoped:
      case Kind::pattern:
      case Kind::tagged:
      case Kind::braced:
        return {pattern(node, place)};
      case Kind::fold:
        return {fold(node, place)};
      case Kind::lambda:
        place.in_lambda = true;
        return {"{lambda(" + text(*children[0], place) + ")#" + std::to_string(node.number) + '}'};
      case Kind::list:
        return {list(node, place)};
      case Kind::instance:
        return {instance(node, place.bracketed())};
      case Kind::parameter:
        return place.in_lambda ? Spelling{"auto:" + std::to_string(node.number + 1)}
                               : spell(element(node, place), place.with(nullptr));
      case Kind::expansion:
        return {expansion(*children[0], place)};
      case Kind::pack_size:
        return {std::to_string(size_of_pack(*children[0], place))};
      case Kind::function:
        return function(node, place);
      case Kind::qualified:
        return qualify(spell(*children[0], place.compound()), node.text);
      case Kind::pointer:
        return declare(spell(*children[0], place.compound()), node.kind, node.text);
      case Kind::reference:
        return reference(node, place.compound());
      case Kind::member_pointer:
        return member_pointer(node, place.compound());
      case Kind::array:
        return array(node, place.compound());
    }
    throw Refusal();
  }

  std::string pattern(const Node& node, Place place) {
    std::string filled;
    auto next = node.children.begin();
    for (const char c : node.text) {
      if (c == '@' || c == '$') {
        const Node& child = **next++;
        const bool is_bare =
            c == '@' || child.kind == Kind::name || child.kind == Kind::scoped || child.kind == Kind::braced;
        filled += is_bare ? text(child, place) : '(' + text(child, place) + ')';
      } else {
        filled += c;
      }
    }
    return filled;
  }

  std::string fold(const Node& node, Place place) {
    const std::size_t outer_index = std::exchange(pack_index_, whole_pack);
    std::string filled = pattern(node, place);
    pack_index_ = outer_index;
    return filled;
  }

  std::string list(const Node& node, Place place) {
    std::vector<std::string> items;
    for (const Node* item : node.children) {
      items.push_back(text(*item, place));
    }

    // An empty pack keeps its comma, except at the end.
    if (items.size() > 1 && items.back().empty()) {
      items.pop_back();
      items.back() += empty_pack;
    }
    // Of several commas there, GCC drops more or fewer depending on their place in its buffer.
    require(items.size() < 2 || items.back() != std::string{empty_pack});
    return join(items, ", ");
  }

  std::string instance(const Node& node, Place place) {
    std::string name = text(*node.children[0], place);
    name += name.ends_with('<') ? " <" : "<";
    name += text(*node.children[1], place);
    return name + (name.ends_with('>') ? " >" : ">");
  }

  static const Node& argument(const Node& parameter, Place place) {
    if (place.arguments == nullptr || parameter.number >= place.arguments->children.size()) {
      throw Refusal();
    }
    return *place.arguments->children[parameter.number];
  }

  /// The argument, or if that is a pack, the element that is being expanded.
  [[nodiscard]] const Node& element(const Node& parameter, Place place) const {
    const Node& whole = argument(parameter, place);
    if (whole.kind != Kind::list || pack_index_ == whole_pack) {
      return whole;
    }
    require(pack_index_ < whole.children.size());
    return *whole.children[pack_index_];
  }

  /// The first pack that `node` names outside any expansion of its own, or null.
  const Node* find_pack(const Node& node, Place place) {
    charge(0);
    require(++place.depth <= max_depth);
    if (node.kind == Kind::parameter) {
      const Node& whole = argument(node, place);
      return whole.kind == Kind::list ? &whole : nullptr;
    }
    if (node.kind == Kind::expansion || node.kind == Kind::lambda || node.kind == Kind::tagged) {
      return nullptr;
    }
    for (const Node* child : node.children) {
      if (const Node* pack = child == nullptr ? nullptr : find_pack(*child, place)) {
        return pack;
      }
    }
    return nullptr;
  }

  std::size_t size_of_pack(const Node& node, Place place) {
    const Node* pack = place.in_lambda ? nullptr : find_pack(node, place);
    if (pack == nullptr) {
      throw Refusal();
    }
    return pack->children.size();
  }

  std::string expansion(const Node& repeated, Place place) {
    std::vector<std::string> items(size_of_pack(repeated, place));
    for (std::size_t i = 0; i < items.size(); ++i) {
      pack_index_ = i;
      items[i] = text(repeated, place);
    }
    return join(items, ", ");
  }

  Spelling function(const Node& node, Place place) {
    const Node* name = node.children[0];
    const Node* result = node.children[1];
    const Place inside = name == nullptr ? place : place.with(node.children[3]);

    const Spelling type = result == nullptr ? Spelling{} : spell(*result, inside.compound());
    require(type.outermost != Kind::function && type.outermost != Kind::array);
    const std::string left = type.before_gap() + (result != nullptr && type.right.empty() ? " " : "");
    const std::string middle = name == nullptr ? "" : text(*name, place.with(nullptr).bracketed());
    const std::string right =
        '(' + text(*node.children[2], inside.bracketed()) + ')' + node.text + type.right;
    return name == nullptr ? Spelling{left, "", right, Kind::function} : Spelling{left + middle + right};
  }

  Spelling reference(const Node& node, Place place) {
    const Node& target = *node.children[0];
    require(target.kind != Kind::reference);
    if (target.kind == Kind::parameter && !place.in_lambda) {
      // Where two templates share this node, GCC gives the second the argument of the first.
      require(referred_.try_emplace(&target, place.arguments).first->second == place.arguments);
    }

    Spelling type = spell(target, place);
    if (type.outermost != Kind::reference) {
      return declare(type, node.kind, node.text);
    }
    if (node.text == "&" && type.left.ends_with("&&")) {
      type.left.pop_back();
    }
    return type;
  }

  Spelling member_pointer(const Node& node, Place place) {
    const Spelling member = spell(*node.children[1], place);
    return declare(member, node.kind, text(*node.children[0], place) + "::*");
  }

  Spelling array(const Node& node, Place place) {
    Spelling type = spell(*node.children[1], place);
    require(type.outermost != Kind::function);
    type.right.replace(0, type.outermost == Kind::array ? 1 : 0, " [" + text(*node.children[0], place) + ']');
    type.outermost = Kind::array;
    return type;
  }

  std::vector<const Node*> path_;
  std::map<const Node*, const Node*>
      referred_;  ///< The arguments under which a parameter was first referred to.
  std::size_t pack_index_ = 0;
  std::size_t work_ = 0;
};

}  // namespace
}  // namespace kiln::itanium

namespace kiln {

std::optional<std::string> demangle_itanium(std::string_view symbol) {
  if (symbol.size() > itanium::max_symbol_length || symbol.find('\0') != npos || !consume(symbol, "_Z")) {
    return std::nullopt;
  }

  try {
    std::deque<itanium::Node> nodes;
    std::string text = itanium::Speller().text(itanium::read_tree(symbol, nodes), {});
    std::erase(text, itanium::empty_pack);
    return text;
  } catch (const itanium::Refusal&) {
    return std::nullopt;
  }
}

}  // namespace kiln
