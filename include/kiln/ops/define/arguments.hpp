/// @file
/// Declares the arguments of an operation. docs/defining.md is the guide.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include <kiln/dtype.hpp>
#include <kiln/export.hpp>
#include <kiln/ops/common.hpp>
#include <kiln/tensor.hpp>

namespace kiln::ops {

/// An operation has at most so many arguments, since each has a bit in a mask.
inline constexpr std::size_t max_arguments = 32;

class ListRef;
class Scalar;
class Step;

/// A set of element types, such as `floats | DType::e5m2`.
class DTypes {
 public:
  /// Makes the set of one type.
  constexpr DTypes(DType type) noexcept : bits_(1U << static_cast<unsigned>(type)) {}

  /// Says whether `type` is in the set.
  [[nodiscard]] constexpr bool has(DType type) const noexcept {
    return static_cast<unsigned>(type) < 32 && (bits_ >> static_cast<unsigned>(type) & 1U) != 0;
  }

  /// Returns the set's type, if it has only one.
  [[nodiscard]] constexpr std::optional<DType> only() const noexcept {
    return std::has_single_bit(bits_) ? std::optional(static_cast<DType>(std::countr_zero(bits_)))
                                      : std::nullopt;
  }

  /// Returns a text such as "f32, f16 or bf16". With `or_none`, "none" is the last choice.
  [[nodiscard]] KILN_API std::string text(bool or_none = false) const;

  /// Returns the union.
  constexpr DTypes operator|(DTypes other) const noexcept {
    other.bits_ |= bits_;
    return other;
  }

 private:
  std::uint32_t bits_;
};

/// The types that kernels do arithmetic on.
inline constexpr DTypes floats = DTypes(DType::f32) | DType::f16 | DType::bf16;

/// Every type that a tensor can have.
inline constexpr DTypes any_type = floats | DType::u8 | DType::i32 | DType::i64 | DType::i16 | DType::e5m2;

/// How closely a tensor must fit its declared shape.
enum class Match : std::uint8_t {
  shape,         ///< axis for axis
  count,         ///< in the number of elements, as for a value per row. The kernel gets it dense
  count_or_one,  ///< likewise, or else it has one element
};

/// The strides that a kernel can take. A tensor with other strides reaches it as a dense copy.
enum class Strides : std::uint8_t {
  rows,   ///< The last size of the shape is dense, and the axes before it amount to rows with one stride.
  dense,  ///< The whole tensor is dense and row-major.
  any,    ///< The kernel follows any strides, or those that `TensorRules::takes` accepts.
};

/// What an operation asks of a tensor, or of a list of tensors.
struct TensorRules {
  /// Names a size for each axis, as in "batch, heads, 16". A name that ends in "..." stands for any number of
  /// axes. A name means the same in all shapes of an operation. The default is the first tensor's shape, and
  /// the default of that is "rows..., cols".
  std::string_view shape = {};
  Match match = Match::shape;     ///< how closely the tensor must fit the shape
  DTypes types = floats;          ///< the types that it may have
  std::string_view type_of = {};  ///< an earlier tensor whose type it must have, where both are given
  bool optional = false;          ///< whether it may be left out

  /// Names the tensors that this output may be, element for element.
  std::string_view may_be = {};

  /// Names earlier tensors that this output may overlap in any way, as where it is written in a later step.
  std::string_view may_overlap = {};
  Strides strides = Strides::rows;         ///< the strides that the kernel takes
  bool (*takes)(const Layout&) = nullptr;  ///< narrows `Strides::any`
};

/// The values that a number may have. NaN is in no range.
struct Range {
  double least = -std::numeric_limits<double>::infinity();  ///< the lowest value
  double most = std::numeric_limits<double>::infinity();    ///< the highest value
  std::string_view text = {};  ///< completes "but must be". A range without a text is not checked

  /// Says whether `value` is in the range.
  [[nodiscard]] constexpr bool has(double value) const noexcept { return value >= least && value <= most; }
};

/// The usual ranges.
namespace range {
/// Allows any finite float.
inline constexpr Range finite{-0x1.fffffep127, 0x1.fffffep127, "finite"};
/// Allows 0 and any finite float above it.
inline constexpr Range not_negative{0, finite.most, "finite and not negative"};
/// Allows any finite float above 0.
inline constexpr Range positive{0x1p-149, finite.most, "finite and above 0"};
/// Allows 0, 1 and what lies between.
inline constexpr Range fraction{0, 1, "from 0 to 1"};
/// Allows 0 and the floats between 0 and 1.
inline constexpr Range below_one{0, 0x1.fffffep-1, "at least 0 and below 1"};
/// Allows an integer that is not negative.
inline constexpr Range from_zero{0, finite.most, "at least 0"};
/// Allows a positive integer.
inline constexpr Range from_one{1, finite.most, "at least 1"};
}  // namespace range

/// The C++ type of an argument.
enum class ArgumentType : std::uint8_t {
  const_tensor,     ///< `ConstTensor`
  tensor,           ///< `Tensor`
  const_word,       ///< `const std::int32_t*`, a flag in device memory
  word,             ///< `std::int32_t*`, a flag or status word in device memory
  workspace,        ///< `Workspace`
  list,             ///< `ListRef`
  flag,             ///< `bool`
  choice,           ///< an enumeration of one byte that counts from 0
  int32,            ///< `std::int32_t`
  int64,            ///< `std::int64_t`
  uint64,           ///< `std::uint64_t`
  real,             ///< `float`
  optional_int32,   ///< `std::optional<std::int32_t>`
  optional_real,    ///< `std::optional<float>`
  scalar,           ///< `Scalar`
  optional_scalar,  ///< `std::optional<Scalar>`
  step,             ///< `Step`
  text,             ///< `std::string_view`
  handle,           ///< a pointer to another library's object, such as a communicator
  records,          ///< a `std::span` or `std::vector` of structs
};

struct ArgumentSpec;

/// Describes the structs in a span, such as the layers of `mlp`.
struct RecordSpec {
  std::span<const ArgumentSpec> members;  ///< the members of each struct
  std::size_t bytes;                      ///< the size of each struct

  /// Makes `count` default structs, gives them to the member `span`, and returns the first. Keep the result
  /// as long as the member.
  std::shared_ptr<void> (*make)(void* span, std::size_t count);
};

/// One member of an operation's argument struct. `input`, `output`, `update`, `setting`, `choice` and
/// `records` make these.
struct ArgumentSpec {
  static constexpr std::size_t max_shape_sizes = 6;  ///< the most names in one shape

  std::string_view name;          ///< what messages and other languages call it
  ArgumentType type;              ///< the member's type
  void* (*locate)(void* args);    ///< returns the member's address in the struct
  Use use = Use::read;            ///< what the operation does with the memory that it names
  TensorRules rules = {};         ///< for a tensor or list. `optional` applies to all types
  Range range = {};               ///< for a number
  std::string_view choices = {};  ///< the names of an enumeration's values, with spaces between
  RecordSpec records = {};        ///< for a span of structs

  /// The names in `rules` as indices, which are worked out at compile time.
  struct Indices {
    std::array<std::uint8_t, max_shape_sizes> sizes = {};  ///< the sizes of the shape
    std::uint8_t size_count = 0;                           ///< how many there are
    std::uint32_t type_of = 0;                             ///< has that argument's bit
    std::uint32_t may_be = 0;                              ///< has a bit for each such argument
    std::uint32_t may_overlap = 0;                         ///< likewise
  } indices = {};                                          ///< is set by `operation_of`

  /// Says whether the member is a `Tensor` or a `ConstTensor`.
  [[nodiscard]] constexpr bool is_tensor() const noexcept { return type <= ArgumentType::tensor; }

  /// Returns the member of `args`, which must have the type T.
  template <class T>
  [[nodiscard]] const T& in(const void* args) const {
    return *static_cast<const T*>(locate(const_cast<void*>(args)));
  }
};

}  // namespace kiln::ops

namespace kiln::detail {

template <class Struct, class Member>
Struct struct_of(Member Struct::*);

template <auto First, auto... Rest>
auto& member_at(void* args) {
  auto& outer = static_cast<decltype(struct_of(First))*>(args)->*First;
  return (outer.*....*Rest);
}

template <auto... Path>
using MemberAt = std::remove_reference_t<decltype(member_at<Path...>(nullptr))>;

template <auto... Path>
void* locate_member(void* args) {
  return static_cast<void*>(&member_at<Path...>(args));
}

/// These are in the order of `ArgumentType`. A choice is read as its byte.
using ArgumentTypes =
    std::tuple<ConstTensor, Tensor, const std::int32_t*, std::int32_t*, ops::Workspace, ops::ListRef, bool,
               unsigned char, std::int32_t, std::int64_t, std::uint64_t, float, std::optional<std::int32_t>,
               std::optional<float>, ops::Scalar, std::optional<ops::Scalar>, ops::Step, std::string_view>;

template <class T, class... Types>
consteval std::size_t position_among(std::type_identity<std::tuple<Types...>> /*types*/) {
  const std::array matches = {std::is_same_v<T, Types>...};
  return static_cast<std::size_t>(std::ranges::find(matches, true) - matches.begin());
}

template <class T>
consteval ops::ArgumentType argument_type_of() {
  constexpr auto type =
      static_cast<ops::ArgumentType>(detail::position_among<T>(std::type_identity<ArgumentTypes>()));
  static_assert(type != ops::ArgumentType::choice, "use a wider integer, or choice() for an enumeration");
  static_assert(type != ops::ArgumentType::handle || std::is_pointer_v<T>,
                "an argument must have one of the types that ArgumentType lists");
  return type;
}

template <auto... Path>
constexpr ops::ArgumentSpec memory_argument(std::string_view name, ops::Use use, ops::TensorRules rules) {
  constexpr ops::ArgumentType type = argument_type_of<MemberAt<Path...>>();
  static_assert(type <= ops::ArgumentType::list, "use setting() for an argument that names no memory");
  return {name, type, locate_member<Path...>, use, rules};
}

}  // namespace kiln::detail

namespace kiln::ops {

/// Declares a tensor, list or flag that the operation reads. A member of a member has a path of two, as in
/// `input<&Args::batch, &Batch::ends>`.
template <auto... Path>
constexpr ArgumentSpec input(std::string_view name, TensorRules rules = {}) {
  return detail::memory_argument<Path...>(name, Use::read, rules);
}

/// Declares a tensor or list of which the operation writes every element, and reads none.
template <auto... Path>
constexpr ArgumentSpec output(std::string_view name, TensorRules rules = {}) {
  static_assert(!std::is_same_v<detail::MemberAt<Path...>, ConstTensor>, "an output must be a Tensor");
  return detail::memory_argument<Path...>(name, Use::write, rules);
}

/// Declares memory that the operation reads and writes, or writes in part.
template <auto... Path>
constexpr ArgumentSpec update(std::string_view name, TensorRules rules = {}) {
  static_assert(!std::is_same_v<detail::MemberAt<Path...>, ConstTensor>, "an output must be a Tensor");
  return detail::memory_argument<Path...>(name, Use::update, rules);
}

/// Declares the optional status word, which every struct calls `status`.
template <class Args>
constexpr ArgumentSpec status_word() {
  return update<&Args::status>("status", {.optional = true});
}

/// Declares the optional workspace, which every struct calls `workspace`.
template <class Args>
constexpr ArgumentSpec workspace_argument() {
  return update<&Args::workspace>("workspace", {.optional = true});
}

/// Declares a value from the host. Its default is the member's.
template <auto... Path>
constexpr ArgumentSpec setting(std::string_view name, Range range = {}) {
  constexpr ArgumentType type = detail::argument_type_of<detail::MemberAt<Path...>>();
  static_assert(type > ArgumentType::list, "use input(), output() or update() for an argument in memory");
  return {name, type, detail::locate_member<Path...>, Use::read, {.optional = true}, range};
}

/// Declares an enumeration, with the `names` of its values in order, as in "halves interleaved".
template <auto... Path>
constexpr ArgumentSpec choice(std::string_view name, std::string_view names) {
  static_assert(std::is_enum_v<detail::MemberAt<Path...>> && sizeof(detail::MemberAt<Path...>) == 1);
  const Range range{0, static_cast<double>(std::ranges::count(names, ' ')), "one of its enumerators"};
  return {name, ArgumentType::choice, detail::locate_member<Path...>, Use::read, {.optional = true}, range,
          names};
}

/// Declares a span or vector of structs with these `members`, so that other languages can fill it. The
/// operation checks the structs itself.
template <auto Member>
constexpr ArgumentSpec records(std::string_view name, std::span<const ArgumentSpec> members,
                               TensorRules rules = {}) {
  using Span = detail::MemberAt<Member>;
  using Record = Span::value_type;
  const auto make = [](void* span, std::size_t count) {
    const auto all = std::make_shared<std::vector<Record>>(count);
    const Span& member = *static_cast<Span*>(span) = *all;
    return std::shared_ptr<void>(all, const_cast<Record*>(member.data()));
  };
  return {.name = name,
          .type = ArgumentType::records,
          .locate = detail::locate_member<Member>,
          .rules = rules,
          .records = {members, sizeof(Record), make}};
}

/// Joins tables, so that operations can share part of their arguments or fields.
template <class Spec, std::size_t... Counts>
constexpr std::array<Spec, (Counts + ...)> concatenate(const std::array<Spec, Counts>&... tables) {
  std::array<Spec, (Counts + ...)> all{};
  auto end = all.begin();
  ((end = std::ranges::copy(tables, end).out), ...);
  return all;
}

}  // namespace kiln::ops
