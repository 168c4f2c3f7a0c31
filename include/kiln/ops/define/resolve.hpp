/// @file
/// Turns the names in an operation's tables into indices. This happens at compile time, so a call compares no
/// text, and a misspelt name does not compile.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <tuple>
#include <utility>

#include <kiln/error.hpp>
#include <kiln/ops/define/arguments.hpp>
#include <kiln/ops/define/fields.hpp>

namespace kiln::detail {

inline constexpr std::size_t max_sizes = 12;

/// Stops the compile with `reason`, since it is not constexpr.
[[noreturn]] inline void bad_declaration(const char* reason) {
  throw Error(ErrorCode::invalid_argument, reason);
}

/// Removes the first word from a list with commas or spaces between its words, and returns it.
constexpr std::string_view take_word(std::string_view& list) {
  const std::string_view word = list.substr(0, list.find_first_of(", "));
  list.remove_prefix(std::min(list.find_first_not_of(", ", word.size()), list.size()));
  return word;
}

/// Returns the number that `word` spells, or -1.
constexpr std::int64_t number_in(std::string_view word) {
  std::int64_t number = 0;
  for (const char digit : word) {
    if (digit < '0' || digit > '9') {
      return -1;
    }
    number = 10 * number + (digit - '0');
  }
  return number;
}

/// Returns the index of the item called `name`, or -1.
template <class Items>
constexpr int find_named(const Items& items, std::string_view name) {
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (items[i].name == name) {
      return static_cast<int>(i);
    }
  }
  return -1;
}

template <class Items>
constexpr std::size_t index_named(const Items& items, std::string_view name) {
  if (find_named(items, name) < 0) {
    bad_declaration("the operation declares nothing of this name");
  }
  return static_cast<std::size_t>(find_named(items, name));
}

constexpr std::uint32_t mask_of(std::span<const ops::ArgumentSpec> arguments, std::string_view names) {
  std::uint32_t mask = 0;
  while (!names.empty()) {
    mask |= 1U << index_named(arguments, take_word(names));
  }
  return mask;
}

/// A name in the shapes of an operation, and what a call has found it to be.
struct Size {
  std::string_view name;  // It lacks the "..." of a group of axes.
  std::int64_t elements;  // This is -1 while it is unknown, and so is the rank.
  const std::int64_t* extents;
  int rank;
  int known_from;  // This is the index of the argument that told it, or -1.

  /// Says whether `count` axes of the argument with this index agree with the size. They tell an unknown
  /// size.
  bool match(std::size_t argument, const std::int64_t* axes, int count) {
    std::int64_t product = 1;
    bool agrees = true;
    for (int i = 0; i < count; ++i) {
      product *= axes[i];
      agrees = agrees && (extents == nullptr || axes[i] == extents[i]);
    }
    if (elements >= 0) {
      return agrees && product == elements;
    }

    elements = product;
    extents = axes;
    rank = count;
    known_from = static_cast<int>(argument);
    return true;
  }
};

template <std::size_t ArgumentCount, std::size_t FieldCount>
struct Tables {
  static_assert(ArgumentCount <= ops::max_arguments && FieldCount <= ops::max_fields);

  constexpr Tables(const std::array<ops::ArgumentSpec, ArgumentCount>& declared_arguments,
                   const std::array<ops::FieldSpec, FieldCount>& declared_fields)
      : arguments(declared_arguments), fields(declared_fields) {
    std::string_view first_shape;
    for (ops::ArgumentSpec& argument : arguments) {
      const std::span<const ops::ArgumentSpec> earlier(arguments.data(), &argument);
      argument.indices.type_of = mask_of(earlier, argument.rules.type_of);
      argument.indices.may_be = mask_of(arguments, argument.rules.may_be);
      argument.indices.may_overlap = mask_of(earlier, argument.rules.may_overlap);
      if (argument.is_tensor()) {
        if (argument.rules.shape.empty()) {
          argument.rules.shape = first_shape.empty() ? "rows..., cols" : first_shape;
        }
        first_shape = first_shape.empty() ? argument.rules.shape : first_shape;
        resolve_shape(argument);
      }
    }

    for (ops::FieldSpec& field : fields) {
      resolve_source(field);
      resolve_fallback(field);
    }
  }

  constexpr void resolve_shape(ops::ArgumentSpec& argument) {
    for (std::string_view shape = argument.rules.shape; !shape.empty();) {
      const std::string_view word = take_word(shape);
      const bool is_group = word.ends_with("...");
      const std::string_view name = word.substr(0, word.size() - (is_group ? 3 : 0));
      if (find_named(sizes, name) < 0) {
        sizes.at(size_count++) = {name, number_in(name), nullptr, is_group ? -1 : 1, -1};
      }
      argument.indices.sizes.at(argument.indices.size_count++) =
          static_cast<std::uint8_t>(index_named(sizes, name));
    }
  }

  constexpr void resolve_source(ops::FieldSpec& field) const {
    const bool is_count = field.type == ops::FieldType::count;
    std::string_view& source = field.rules.of;
    if (source.empty() &&
        (is_count ? find_named(sizes, field.name) : find_named(arguments, field.name)) >= 0) {
      source = field.name;
    }

    if (!is_count) {
      field.indices.arguments = mask_of(arguments, source);
      const auto last_type =
          field.type == ops::FieldType::flag ? ops::ArgumentType::optional_real : ops::ArgumentType::list;
      for (std::size_t i = 0; i < arguments.size(); ++i) {
        if ((field.indices.arguments >> i & 1U) != 0 && arguments[i].type > last_type) {
          bad_declaration("a field cannot take its value from an argument of this type");
        }
      }
    } else if (!source.empty()) {
      field.indices.size = static_cast<int>(index_named(sizes, source));
    }
  }

  constexpr void resolve_fallback(ops::FieldSpec& field) const {
    struct Word {
      std::string_view name;
      std::int64_t value;
    };
    constexpr auto type = [](DType dtype) { return static_cast<std::int64_t>(dtype); };
    constexpr std::array words = {Word{"false", 0},
                                  Word{"true", 1},
                                  Word{"none", ops::no_dtype},
                                  Word{"f32", type(DType::f32)},
                                  Word{"f16", type(DType::f16)},
                                  Word{"bf16", type(DType::bf16)}};

    const std::string_view fallback = field.rules.fallback;
    field.indices.follows = find_named(std::span(fields.data(), &field), fallback);
    if (field.indices.follows < 0) {
      field.indices.fallback =
          number_in(fallback) >= 0 ? number_in(fallback) : words.at(index_named(words, fallback)).value;
    }
  }

  std::array<ops::ArgumentSpec, ArgumentCount> arguments;
  std::array<ops::FieldSpec, FieldCount> fields;
  std::array<Size, max_sizes> sizes = {};
  std::size_t size_count = 0;
};

template <class Op>
constexpr auto declared_arguments() {
  if constexpr (requires { Op::arguments; }) {
    return Op::arguments;
  } else {
    return std::array<ops::ArgumentSpec, 0>{};
  }
}

template <class Op>
constexpr auto declared_fields() {
  if constexpr (requires { Op::fields; }) {
    return Op::fields;
  } else {
    return std::array<ops::FieldSpec, 0>{};
  }
}

template <class Op>
inline constexpr Tables tables_of{declared_arguments<Op>(), declared_fields<Op>()};

enum class Named : std::uint8_t { argument, field, size };

template <class Op, Named Table>
constexpr const auto& table_of() {
  const auto& tables = tables_of<Op>;
  return std::get<static_cast<std::size_t>(Table)>(std::tie(tables.arguments, tables.fields, tables.sizes));
}

/// A name that the compiler has looked up in a table of `Op`.
template <class Op, Named Table>
struct NameIn {
  consteval NameIn(const char* name) : index(index_named(table_of<Op, Table>(), name)) {}

  std::size_t index;
};

/// A name that the table may lack, in which case its index is -1.
template <class Op, Named Table>
struct NameIfIn {
  consteval NameIfIn(const char* name) : index(find_named(table_of<Op, Table>(), name)) {}

  int index;
};

}  // namespace kiln::detail

namespace kiln::ops {

/// The arguments of `Op`, with the `indices` that their rules name.
template <class Op>
inline constexpr const auto& arguments_of = detail::tables_of<Op>.arguments;

/// The fields of `Op`, with the `indices` that their rules name.
template <class Op>
inline constexpr const auto& fields_of = detail::tables_of<Op>.fields;

/// Calls `action.template operator()<I>()` for each I below `Count`.
template <std::size_t Count, class Action>
void for_each_index(Action action) {
  [&]<std::size_t... I>(std::index_sequence<I...>) {
    (action.template operator()<I>(), ...);
  }(std::make_index_sequence<Count>());
}

/// Returns the argument with this index in the argument struct `args`, as its own type.
template <class Op, std::size_t Index>
const auto& argument_in(const void* args) {
  constexpr auto type = static_cast<std::size_t>(arguments_of<Op>[Index].type);
  constexpr auto locate = arguments_of<Op>[Index].locate;
  return *static_cast<const std::tuple_element_t<type, detail::ArgumentTypes>*>(
      locate(const_cast<void*>(args)));
}

}  // namespace kiln::ops
