/// @file
/// The checks of a usual call, which the compiler unrolls over an operation's tables.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>
#include <utility>

#include <kiln/ops/define/checked_arguments.hpp>

namespace kiln::detail {

/// Accepts settings in range, optional arguments that are left out, lists, and dense tensors that fit. That
/// takes far fewer instructions than walking the tables. Anything else goes to the general checks of
/// `CheckedArguments`, which alone know other strides and word the errors.
template <class Op>
class QuickCheck {
 public:
  explicit QuickCheck(ops::CheckedArguments& checked) : checked_(checked) {}

  void check_settings() {
    ops::for_each_index<tables.size_count>([&]<std::size_t I>() { checked_.size_at(I) = tables.sizes[I]; });
    ops::for_each_index<tables.arguments.size()>([&]<std::size_t I>() { check_setting<I>(); });
  }

  void check_memory(ops::FieldValues& problem) {
    ops::for_each_index<tables.arguments.size()>([&]<std::size_t I>() { check_in_memory<I>(); });
    ops::for_each_index<tables.fields.size()>([&]<std::size_t I>() { problem[I] = field_value<I>(problem); });
  }

 private:
  using Type = ops::ArgumentType;
  static constexpr const auto& tables = tables_of<Op>;

  template <std::size_t I>
  void check_setting() {
    constexpr const ops::ArgumentSpec& spec = tables.arguments[I];
    if constexpr (spec.type >= Type::flag && spec.type <= Type::optional_real) {
      if (const std::optional number(ops::argument_in<Op, I>(checked_.args_)); number.has_value()) {
        const auto value = static_cast<double>(*number);
        if (!spec.range.text.empty() && !spec.range.has(value)) {
          checked_.refuse_setting(I);
        }
        checked_.given_ |= value != 0 ? 1U << I : 0;
      }
    }
  }

  template <class T>
  static bool is_given(const T& argument) {
    if constexpr (std::is_pointer_v<T>) {
      return argument != nullptr;
    } else if constexpr (std::is_same_v<T, ops::Workspace>) {
      return argument.bytes > 0;
    } else {
      return argument.has_value();
    }
  }

  template <std::size_t I>
  void check_in_memory() {
    constexpr const ops::ArgumentSpec& spec = tables.arguments[I];
    if constexpr (spec.type <= Type::list) {
      const auto& argument = ops::argument_in<Op, I>(checked_.args_);
      if (spec.rules.optional && !is_given(argument)) {
        checked_.rows_[I].value = {};
        return;
      }
      if constexpr (spec.is_tensor()) {
        if (is_plain<I>(argument) && take_dense<I>(argument)) {
          return;
        }
      } else if constexpr (spec.type == Type::list) {
        if (const std::optional<DType> dtype = argument.dtype(); dtype && spec.rules.types.has(*dtype)) {
          checked_.rows_[I].value = {spec.name, nullptr, nullptr, 0, 0, 0, 0, 0, *dtype};
          checked_.given_ |= 1U << I;
          return;
        }
      }
      checked_.check_in_memory(I, false);
    }
  }

  /// Says whether a tensor is dense, has elements and a usable pointer, and is of a type that it may have.
  template <std::size_t I, class Void>
  [[nodiscard]] bool is_plain(const BasicTensor<Void>& tensor) const {
    constexpr const ops::ArgumentSpec& spec = tables.arguments[I];
    const std::uint32_t models = spec.indices.type_of & checked_.given_;
    return tensor.data() != nullptr && tensor.is_dense() && tensor.size() > 0 &&
           spec.rules.types.has(tensor.dtype()) &&
           (reinterpret_cast<std::uintptr_t>(tensor.data()) & (size_of(tensor.dtype()) - 1)) == 0 &&
           (models == 0 ||
            checked_.rows_at(static_cast<std::size_t>(std::countr_zero(models))).dtype == tensor.dtype());
  }

  /// Returns false if the shape does not plainly fit.
  template <std::size_t I, class Void>
  bool take_dense(const BasicTensor<Void>& tensor) {
    constexpr const ops::ArgumentSpec& spec = tables.arguments[I];
    constexpr bool by_count = spec.rules.match != ops::Match::shape;
    if (by_count ? tensor.rank() > 1 || tensor.size() != declared_count<I, spec.indices.size_count>()
                 : !match_axes<I>(tensor.shape())) {
      return false;
    }

    // Under its sanitizers, GCC cannot compare a function's address at compile time.
    if (spec.rules.takes != nullptr) {
      checked_.needs_copy_ |= spec.rules.takes(tensor) ? 0 : 1U << I;
    }

    std::int64_t rows = 1;
    std::int64_t cols = tensor.size();
    if (!by_count && spec.rules.strides != ops::Strides::dense) {
      rows = declared_count<I, spec.indices.size_count - 1U>();
      cols = checked_.size_at(spec.indices.sizes[spec.indices.size_count - 1U]).elements;
    }
    const auto begin = reinterpret_cast<std::uintptr_t>(tensor.data());
    const std::uintptr_t end = begin + static_cast<std::size_t>(tensor.size()) * size_of(tensor.dtype());
    checked_.rows_[I].value = {spec.name,           &tensor, tensor.data(), rows,          cols,
                               rows > 1 ? cols : 0, begin,   end,           tensor.dtype()};

    constexpr bool is_written = spec.use != ops::Use::read;
    bool meets_another = false;
    ops::for_each_index<I>([&]<std::size_t J>() {
      if constexpr (tables.arguments[J].type < Type::list &&
                    (is_written || tables.arguments[J].use != ops::Use::read)) {
        meets_another = meets_another || (begin < checked_.rows_at(J).end && checked_.rows_at(J).begin < end);
      }
    });
    if (meets_another) {
      checked_.check_overlaps(I);
    }

    checked_.given_ |= 1U << I;
    checked_.in_memory_ |= 1U << I;
    checked_.written_ |= is_written ? 1U << I : 0;
    return true;
  }

  /// Returns the product of the first `Count` sizes of a declared shape, or 0 if one is unknown.
  template <std::size_t I, std::size_t Count>
  [[nodiscard]] std::int64_t declared_count() const {
    std::int64_t count = 1;
    ops::for_each_index<Count>([&]<std::size_t K>() {
      count *= std::max<std::int64_t>(checked_.size_at(tables.arguments[I].indices.sizes[K]).elements, 0);
    });
    return count;
  }

  template <std::size_t I>
  bool match_axes(const Dims& shape) {
    constexpr const ops::ArgumentSpec::Indices& declared = tables.arguments[I].indices;
    int spare_axes = shape.rank();
    ops::for_each_index<declared.size_count>([&]<std::size_t K>() {
      constexpr std::size_t index = declared.sizes[K];
      spare_axes -= tables.sizes[index].rank > 0 ? 1 : std::max(checked_.size_at(index).rank, 0);
    });

    const std::int64_t* next = shape.begin();
    bool fits = spare_axes >= 0;
    ops::for_each_index<declared.size_count>([&]<std::size_t K>() {
      constexpr std::size_t index = declared.sizes[K];
      Size& size = checked_.size_at(index);
      if (fits) {
        const int known_rank = tables.sizes[index].rank > 0 ? 1 : size.rank;
        const int rank = known_rank >= 0 ? known_rank : std::exchange(spare_axes, 0);
        fits = size.match(I, next, rank);
        next += rank;
      }
    });
    return fits && spare_axes == 0;
  }

  template <std::size_t I>
  [[nodiscard]] std::int64_t field_value(const ops::FieldValues& earlier) const {
    constexpr const ops::FieldSpec& field = tables.fields[I];
    constexpr const ops::FieldSpec::Indices& source = field.indices;
    const std::uint32_t given = source.arguments & checked_.given_;
    if constexpr (field.type == ops::FieldType::flag && source.arguments != 0) {
      return given != 0 ? 1 : 0;
    } else if constexpr (source.size >= 0) {
      if (const std::int64_t size = checked_.size_at(source.size).elements; size >= 0) {
        return size;
      }
    } else if (given != 0) {
      return static_cast<std::int64_t>(
          checked_.rows_at(static_cast<std::size_t>(std::countr_zero(given))).dtype);
    }
    return field.rules.may_be_none ? ops::no_dtype : field.fallback_in(earlier);
  }

  ops::CheckedArguments& checked_;
};

}  // namespace kiln::detail
