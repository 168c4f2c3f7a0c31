// The general checks that follow from the declarations of an operation's arguments. Each error names the
// operation, the argument and both sides of a mismatch.
#include <algorithm>
#include <bit>

#include <kiln/ops/define/checked.hpp>
#include <kiln/ops/tensor_list.hpp>

#include "core/fail.hpp"
#include "core/tensor.hpp"
#include "core/text.hpp"
#include "define/arguments.hpp"
#include "define/layouts.hpp"
#include "define/shapes.hpp"

namespace kiln::ops {
namespace {

/// Refuses out of line, so that a check costs its caller only a comparison.
template <class... Values>
[[noreturn]] void refuse_argument(const CheckedArguments& checked,
                                  fmt::format_string<const Values&...> format, const Values&... values) {
  checked.refuse(format_erased(format, fmt::make_format_args(values...)));
}

bool starts_on(const void* address, std::size_t bytes) {
  return (reinterpret_cast<std::uintptr_t>(address) & (bytes - 1)) == 0;
}

Rows rows_of_bytes(std::string_view name, const void* data, std::size_t bytes) {
  const auto begin = reinterpret_cast<std::uintptr_t>(data);
  return {name, nullptr, data, 1, static_cast<std::int64_t>(bytes), 0, begin, begin + bytes, DType::u8};
}

template <class Void>
bool describe_tensor(Rows& rows, std::string_view name, const BasicTensor<Void>& tensor) {
  rows = tensor.has_value() ? Rows{name, &tensor, tensor.data(), 0, 0, 0, 0, 0, tensor.dtype()} : Rows();
  return tensor.has_value();
}

inline void require_type(std::string_view caller, const Rows& argument, DTypes types) {
  if (!types.has(argument.dtype)) {
    fail(ErrorCode::invalid_argument, "{}: {} is {}, but must be {}", caller, argument.name,
         name_of(argument.dtype), types.text());
  }
}

inline void require_usable_pointer(std::string_view caller, const Rows& tensor) {
  if (tensor.data == nullptr && tensor.layout->size() > 0) {
    fail(ErrorCode::invalid_argument, "{}: {} has the shape {}, but its pointer is null", caller, tensor.name,
         to_string(tensor.layout->shape()));
  }
  if (!starts_on(tensor.data, size_of(tensor.dtype))) {
    fail(ErrorCode::invalid_argument, "{}: {} is {}, but its pointer {} is not a multiple of {}", caller,
         tensor.name, name_of(tensor.dtype), tensor.data, size_of(tensor.dtype));
  }
}

}  // namespace

Rows check_tensor(std::string_view caller, std::string_view name, const ConstTensor& tensor, DTypes types) {
  Rows rows{name, &tensor, tensor.data(), 1, tensor.size(), 0, 0, 0, tensor.dtype()};
  if (!tensor.has_value()) {
    fail(ErrorCode::invalid_argument, "{}: {} is required, but was left out", caller, name);
  }
  require_type(caller, rows, types);
  require_usable_pointer(caller, rows);
  if (tensor.size() > 0) {
    find_bounds(rows);
  }
  return rows;
}

std::string DTypes::text(bool or_none) const {
  std::vector<std::string> names;
  for (std::uint32_t rest = bits_; rest != 0; rest &= rest - 1) {
    names.emplace_back(name_of(static_cast<DType>(std::countr_zero(rest))));
  }
  if (or_none) {
    names.emplace_back("none");
  }

  const std::string last = names.back();
  names.pop_back();
  return names.empty() ? last : join(names, ", ") + " or " + last;
}

void CheckedArguments::refuse_setting(std::size_t index) const {
  const ArgumentSpec& setting = operation_->arguments[index];
  const double number = number_in(setting, args_).value_or(0);
  const bool is_real = setting.type == ArgumentType::real || setting.type == ArgumentType::optional_real;
  refuse_argument(*this, "{} is {}, but must be {}", setting.name,
                  is_real ? formatted("{}", static_cast<float>(number)) : formatted("{:.0f}", number),
                  setting.range.text);
}

void CheckedArguments::check_without_outputs() {
  for (std::size_t i = 0; i < operation_->arguments.size(); ++i) {
    if (const ArgumentSpec& argument = operation_->arguments[i]; argument.type <= ArgumentType::list) {
      check_in_memory(i, argument.use != Use::read);
    }
  }
}

void CheckedArguments::check_in_memory(std::size_t index, bool may_be_missing) {
  const ArgumentSpec& argument = operation_->arguments[index];
  if (!find_rows(index)) {
    if (!argument.rules.optional && !may_be_missing) {
      require_at(index);
    }
    return;
  }

  given_ |= 1U << index;
  if (argument.is_tensor()) {
    check_type(index);
    check_layout(index);
  } else if (argument.type == ArgumentType::list) {
    require_type(caller_, rows_at(index), argument.rules.types);
  }
  if (rows_at(index).end != 0) {
    check_overlaps(index);
  }
}

/// Returns whether the argument is given.
inline bool CheckedArguments::find_rows(std::size_t index) {
  const ArgumentSpec& argument = operation_->arguments[index];
  Rows& rows = rows_[index].value;
  switch (argument.type) {
    case ArgumentType::const_tensor:
      return describe_tensor(rows, argument.name, argument.in<ConstTensor>(args_));
    case ArgumentType::tensor:
      return describe_tensor(rows, argument.name, argument.in<Tensor>(args_));
    case ArgumentType::list: {
      const auto& list = argument.in<ListRef>(args_);
      rows = {};
      if (list.has_value()) {
        rows.name = argument.name;
        rows.dtype = list.dtype().value_or(argument.rules.types.only().value_or(DType::f32));
      }
      return list.has_value();
    }
    case ArgumentType::workspace: {
      const auto& workspace = argument.in<Workspace>(args_);
      if (workspace.data == nullptr && workspace.bytes > 0) {
        refuse_argument(*this, "the workspace has {} bytes, but its pointer is null", workspace.bytes);
      }
      rows = workspace.bytes > 0 ? rows_of_bytes("the workspace", workspace.data, workspace.bytes) : Rows();
      return workspace.bytes > 0;
    }
    default: {
      const void* const word = argument.in<const std::int32_t*>(args_);
      if (!starts_on(word, sizeof(std::int32_t))) {
        refuse_argument(*this, "{} is at {}, which is not a multiple of 4", argument.name, word);
      }
      rows = word != nullptr ? rows_of_bytes(argument.name, word, sizeof(std::int32_t)) : Rows();
      return word != nullptr;
    }
  }
}

inline void CheckedArguments::check_type(std::size_t index) const {
  const ArgumentSpec& argument = operation_->arguments[index];
  const Rows& tensor = rows_at(index);
  require_type(caller_, tensor, argument.rules.types);
  if (const std::uint32_t models = argument.indices.type_of & given_; models != 0) {
    if (const Rows& model = rows_at(std::countr_zero(models)); model.dtype != tensor.dtype) {
      refuse_argument(*this, "{} is {}, but {} is {}; they must have one type", tensor.name,
                      name_of(tensor.dtype), model.name, name_of(model.dtype));
    }
  }
  require_usable_pointer(caller_, tensor);
}

inline void CheckedArguments::check_layout(std::size_t index) {
  const ArgumentSpec& argument = operation_->arguments[index];
  const TensorRules& rules = argument.rules;
  Rows& tensor = rows_[index].value;
  const Layout& layout = *tensor.layout;

  int first_column = 0;
  if (rules.match == Match::shape) {
    first_column = ShapeMatcher(*this).match_axes(index, argument, layout.shape());
  } else {
    ShapeMatcher(*this).match_count(index, argument, layout);
  }
  const bool is_rows = merge_into_rows(tensor, rules.strides == Strides::dense ? 0 : first_column);
  if (layout.size() == 0) {
    return;
  }

  const bool is_plain = is_rows && (tensor.rows == 1 || tensor.stride >= tensor.cols);
  if (is_plain) {
    tensor.begin = reinterpret_cast<std::uintptr_t>(tensor.data);
    tensor.end = tensor.begin + ((tensor.rows - 1) * tensor.stride + tensor.cols) * size_of(tensor.dtype);
  } else {
    find_bounds(tensor);
  }
  if (!is_plain && argument.use != Use::read && overlaps_itself(layout)) {
    refuse_argument(*this, "the elements of {} overlap each other: it has the shape {} and the strides {}",
                    tensor.name, to_string(layout.shape()), to_string(layout.strides()));
  }

  const bool is_taken =
      rules.strides == Strides::any ? rules.takes == nullptr || rules.takes(layout) : is_rows;
  needs_copy_ |= is_taken ? 0 : 1U << index;
}

/// Compares an argument with those before it, wherever one of the two is written.
void CheckedArguments::check_overlaps(std::size_t index) {
  const ArgumentSpec& argument = operation_->arguments[index];
  const Rows& own = rows_at(index);
  const bool is_written = argument.use != Use::read;
  const std::uint32_t others = (is_written ? in_memory_ : written_) & ~argument.indices.may_overlap;

  for (std::uint32_t rest = others; rest != 0; rest &= rest - 1) {
    const int other_index = std::countr_zero(rest);
    const Rows& other = rows_at(other_index);
    if (own.begin >= other.end || other.begin >= own.end) {
      continue;
    }

    const bool may_coincide = (argument.indices.may_be >> other_index & 1U) != 0 ||
                              (operation_->arguments[other_index].indices.may_be >> index & 1U) != 0;
    if (!(may_coincide && coincide(own, other)) && overlap(own, other)) {
      refuse_argument(
          *this, "{} overlaps {} in memory{}", is_written ? own.name : other.name,
          is_written ? other.name : own.name,
          may_coincide ? ". To work in place, both need the same address, strides and element size" : "");
    }
  }
  in_memory_ |= 1U << index;
  written_ |= is_written ? 1U << index : 0;
}

OutputInfo CheckedArguments::output_info(std::size_t argument) {
  if (argument >= operation_->arguments.size() ||
      operation_->arguments[argument].type != ArgumentType::tensor) {
    refuse_argument(*this, "argument {} is not a tensor that the operation writes", argument);
  }

  // An output that may have any type gets that of its model. The model of a gradient such as dx is x. Without
  // either, it is the first tensor that has one of its types.
  const ArgumentSpec& output = operation_->arguments[argument];
  std::optional<DType> dtype = output.rules.types.only();
  std::uint32_t models = output.indices.type_of & given_;
  if (const int variable = detail::find_named(operation_->arguments, output.name.substr(1));
      models == 0 && output.name.starts_with('d') && variable >= 0) {
    models = 1U << variable & given_;
  }
  for (std::uint32_t rest = models != 0 ? models : given_; rest != 0 && !dtype; rest &= rest - 1) {
    const int index = std::countr_zero(rest);
    const ArgumentSpec& model = operation_->arguments[index];
    if ((model.is_tensor() || model.type == ArgumentType::list) &&
        output.rules.types.has(rows_at(index).dtype)) {
      dtype = rows_at(index).dtype;
    }
  }
  return {dtype.value_or(output.rules.types.has(DType::f32) ? DType::f32 : DType::i64),
          ShapeMatcher(*this).shape_of(argument)};
}

void CheckedArguments::set_shape_at(std::size_t index, const Dims& shape) {
  auto& extents = fixed_shapes_[index].value = {};
  std::ranges::copy(shape, extents.begin());
  size_at(index) = {size_at(index).name, Layout(shape).size(), extents.data(), shape.rank(), -1};
}

void CheckedArguments::require_at(std::size_t argument) const {
  if (!has_at(argument)) {
    refuse_argument(*this, "{} is required, but was left out", operation_->arguments[argument].name);
  }
}

void CheckedArguments::refuse(std::string_view reason) const {
  fail(ErrorCode::invalid_argument, "{}: {}", caller_, reason);
}

}  // namespace kiln::ops
