#include "c_api/values.hpp"

#include <array>
#include <optional>
#include <utility>

#include "c_api/boundary.hpp"

namespace kiln::c_api {
namespace {

using Type = ops::ArgumentType;

/// These are in the order of `DType`.
constexpr auto dlpack_types = std::to_array<kiln_dtype>({{KILN_DTYPE_FLOAT, 32, 1},
                                                         {KILN_DTYPE_FLOAT, 16, 1},
                                                         {KILN_DTYPE_BFLOAT, 16, 1},
                                                         {KILN_DTYPE_UINT, 8, 1},
                                                         {KILN_DTYPE_INT, 32, 1},
                                                         {KILN_DTYPE_INT, 64, 1},
                                                         {KILN_DTYPE_INT, 16, 1},
                                                         {KILN_DTYPE_FLOAT8_E5M2, 8, 1}});

DType dtype_from(kiln_dtype given) {
  const std::uint8_t code = given.code == KILN_DTYPE_BOOL ? std::uint8_t{KILN_DTYPE_UINT} : given.code;
  const auto known = std::ranges::find_if(
      dlpack_types, [&](kiln_dtype it) { return it.code == code && it.bits == given.bits; });
  if (known == dlpack_types.end() || given.lanes != 1) {
    fail(ErrorCode::invalid_argument, "no operation takes the DLPack type with code {}, {} bits and {} lanes",
         given.code, given.bits, given.lanes);
  }
  return static_cast<DType>(known - dlpack_types.begin());
}

/// Most callers give strides even for a dense tensor, whose view is quicker to make without them.
bool are_row_major(std::span<const std::int64_t> shape, const std::int64_t* strides) {
  std::uint64_t expected = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; expected *= shape[axis]) {
    if (std::cmp_not_equal(strides[axis], expected)) {
      return false;
    }
  }
  return true;
}

/// The bytes are copied, because they may be those of a `DLTensor`, which is another type to the compiler.
template <class View = Tensor>
View tensor_of(const void* bytes) {
  kiln_tensor given;
  std::memcpy(&given, &required(static_cast<const char*>(bytes), "the pointer to the tensor"), sizeof given);
  if (given.device_type == 0 && given.data == nullptr) {
    return {};
  }
  if (given.device_type != KILN_DEVICE_CUDA && given.device_type != KILN_DEVICE_CUDA_HOST &&
      given.device_type != KILN_DEVICE_CUDA_MANAGED) {
    fail(ErrorCode::invalid_argument, "the tensor's DLPack device type is {}, which is not CUDA's memory",
         given.device_type);
  }
  if (given.ndim < 0) {
    fail(ErrorCode::invalid_argument, "the tensor has {} axes", given.ndim);
  }

  const std::span shape = array_of(given.shape, given.ndim, "the tensor's shape");
  void* const data = given.data != nullptr ? static_cast<char*>(given.data) + given.byte_offset : nullptr;
  if (given.strides == nullptr || are_row_major(shape, given.strides)) {
    return {data, dtype_from(given.dtype), Dims(shape)};
  }
  return {data, dtype_from(given.dtype), Dims(shape), Dims(std::span(given.strides, given.ndim))};
}

void require_kind(const kiln_value& value, kiln_value_kind kind, std::string_view allowed) {
  if (value.kind != kind) {
    fail(ErrorCode::invalid_argument, "the value's kind is {}, but must be KILN_VALUE_{}", value.kind,
         allowed);
  }
}

std::int64_t integer_of(const kiln_value& value, std::int64_t least = INT64_MIN,
                        std::int64_t most = INT64_MAX) {
  require_kind(value, KILN_VALUE_INTEGER, "INTEGER");
  if (value.integer < least || value.integer > most) {
    fail(ErrorCode::invalid_argument, "the value is {}, but must be from {} to {}", value.integer, least,
         most);
  }
  return value.integer;
}

float real_of(const kiln_value& value, std::string_view allowed = "REAL or INTEGER") {
  if (value.kind == KILN_VALUE_INTEGER) {
    return static_cast<float>(value.integer);
  }
  require_kind(value, KILN_VALUE_REAL, allowed);
  return static_cast<float>(value.real);
}

void* address_of(const kiln_value& value, std::string_view allowed = "ADDRESS") {
  require_kind(value, KILN_VALUE_ADDRESS, allowed);
  return const_cast<void*>(value.pointer);
}

std::int32_t* word_of(const kiln_value& value) {
  if (value.kind != KILN_VALUE_TENSOR) {
    return static_cast<std::int32_t*>(address_of(value, "ADDRESS or TENSOR"));
  }
  const Tensor word = tensor_of(value.pointer);
  if (word.has_value() && (word.dtype() != DType::i32 || word.size() != 1)) {
    fail(ErrorCode::invalid_argument, "the tensor has {} of {}, but must have one i32", word.size(),
         name_of(word.dtype()));
  }
  return static_cast<std::int32_t*>(word.data());
}

ops::ListRef list_of(const kiln_value& value, KeptArrays& kept) {
  if (value.kind == KILN_VALUE_TENSOR) {
    return tensor_of(value.pointer);
  }
  if (value.kind == KILN_VALUE_TENSOR_LIST) {
    return required(static_cast<const kiln_tensor_list*>(value.pointer), "the pointer to the list");
  }
  require_kind(value, KILN_VALUE_TENSORS, "TENSORS, TENSOR_LIST or TENSOR");
  const auto tensors = std::make_shared<std::vector<Tensor>>(tensors_of(value.pointer, value.count));
  kept.push_back(tensors);
  return *tensors;
}

ops::Scalar scalar_of(const kiln_value& value) {
  if (value.kind == KILN_VALUE_REALS) {
    return array_of(static_cast<const float*>(value.pointer), value.count, "the pointer to the numbers");
  }
  return value.kind == KILN_VALUE_TENSOR ? ops::Scalar(tensor_of(value.pointer))
                                         : real_of(value, "REAL, INTEGER, REALS or TENSOR");
}

ops::Step step_of(const kiln_value& value) {
  if (value.kind == KILN_VALUE_COUNTERS) {
    return ops::Step::counted_in(tensor_of(value.pointer));
  }
  return value.kind == KILN_VALUE_TENSOR ? ops::Step(tensor_of(value.pointer)) : integer_of(value);
}

std::string_view text_of(const kiln_value& value) {
  require_kind(value, KILN_VALUE_TEXT, "TEXT");
  const std::span text =
      array_of(static_cast<const char*>(value.pointer), value.count, "the pointer to the text");
  return {text.data(), text.size()};
}

void set_records(const ops::RecordSpec& spec, void* span, const kiln_value& value, KeptArrays& kept) {
  require_kind(value, KILN_VALUE_RECORDS, "RECORDS");
  const std::span records =
      array_of(static_cast<const kiln_record*>(value.pointer), value.count, "the pointer to the records");
  auto* const structs = static_cast<char*>(kept.emplace_back(spec.make(span, records.size())).get());
  for (std::size_t i = 0; i < records.size(); ++i) {
    set_members(formatted("record {}", i), spec.members, structs + i * spec.bytes,
                array_of(records[i].values, records[i].count, "a record's values"), kept);
  }
}

/// Assigns to a member whose type is T. It copies bytes, so T may also stand for an enumeration or a pointer.
template <class T>
void store(void* member, const std::type_identity_t<T>& value) {
  static_assert(std::is_trivially_copyable_v<T>);
  std::memcpy(member, static_cast<const void*>(&value), sizeof(T));
}

/// Makes the view in place, because copying it would take as long again.
template <class View>
void store_tensor(void* member, const kiln_value& value) {
  require_kind(value, KILN_VALUE_TENSOR, "TENSOR");
  new (member) View(tensor_of<View>(value.pointer));
}

// NOLINTBEGIN(readability-avoid-return-with-void-value): it keeps each case to one statement
void set_member(const ops::ArgumentSpec& spec, void* member, const kiln_value& value, KeptArrays& kept) {
  const auto int32 = [&] { return static_cast<std::int32_t>(integer_of(value, INT32_MIN, INT32_MAX)); };
  switch (spec.type) {
    case Type::const_tensor:
      return store_tensor<ConstTensor>(member, value);
    case Type::tensor:
      return store_tensor<Tensor>(member, value);
    case Type::const_word:
    case Type::word:
      return store<std::int32_t*>(member, word_of(value));
    case Type::workspace:
      return store<ops::Workspace>(member, {address_of(value), value.count});
    case Type::list:
      return store<ops::ListRef>(member, list_of(value, kept));
    case Type::flag:
      return store<bool>(member, integer_of(value, 0, 1) == 1);
    case Type::choice:
      return store<std::uint8_t>(
          member, static_cast<std::uint8_t>(integer_of(value, 0, std::ranges::count(spec.choices, ' '))));
    case Type::int32:
      return store<std::int32_t>(member, int32());
    case Type::int64:
    case Type::uint64:
      return store<std::int64_t>(member, integer_of(value));
    case Type::real:
      return store<float>(member, real_of(value));
    case Type::optional_int32:
      return store<std::optional<std::int32_t>>(member, int32());
    case Type::optional_real:
      return store<std::optional<float>>(member, real_of(value));
    case Type::scalar:
      return store<ops::Scalar>(member, scalar_of(value));
    case Type::optional_scalar:
      return store<std::optional<ops::Scalar>>(member, scalar_of(value));
    case Type::step:
      return store<ops::Step>(member, step_of(value));
    case Type::text:
      return store<std::string_view>(member, text_of(value));
    case Type::handle:
      return store<void*>(member, address_of(value));
    case Type::records:
      return set_records(spec.records, member, value, kept);
  }
}
// NOLINTEND(readability-avoid-return-with-void-value)

}  // namespace

kiln_dtype dlpack_type_of(DType type) {
  return dlpack_types.at(static_cast<std::size_t>(type));
}

kiln_argument_type c_type_of(ops::ArgumentType type) {
  // These are in the order of `ArgumentType`.
  constexpr std::array types = {
      KILN_ARGUMENT_TENSOR,    KILN_ARGUMENT_TENSOR,  KILN_ARGUMENT_WORD,    KILN_ARGUMENT_WORD,
      KILN_ARGUMENT_WORKSPACE, KILN_ARGUMENT_LIST,    KILN_ARGUMENT_FLAG,    KILN_ARGUMENT_CHOICE,
      KILN_ARGUMENT_INTEGER,   KILN_ARGUMENT_INTEGER, KILN_ARGUMENT_INTEGER, KILN_ARGUMENT_REAL,
      KILN_ARGUMENT_INTEGER,   KILN_ARGUMENT_REAL,    KILN_ARGUMENT_SCALAR,  KILN_ARGUMENT_SCALAR,
      KILN_ARGUMENT_STEP,      KILN_ARGUMENT_TEXT,    KILN_ARGUMENT_HANDLE,  KILN_ARGUMENT_RECORDS};
  static_assert(types.size() == static_cast<std::size_t>(Type::records) + 1);
  return types.at(static_cast<std::size_t>(type));
}

std::vector<Tensor> tensors_of(const void* tensors, std::size_t count) {
  std::vector<Tensor> all;
  all.reserve(count);
  for (const kiln_tensor& tensor :
       array_of(static_cast<const kiln_tensor*>(tensors), count, "the pointer to the tensors")) {
    all.push_back(tensor_of(&tensor));
  }
  return all;
}

void set_members(std::string_view owner, std::span<const ops::ArgumentSpec> members, void* args,
                 std::span<const kiln_value> values, KeptArrays& kept) {
  for (const kiln_value& value : values) {
    if (value.kind == KILN_VALUE_NONE) {
      continue;
    }
    if (static_cast<std::size_t>(value.argument) >= members.size()) {
      fail(ErrorCode::invalid_argument, "{}: there is no argument {}: it has {}, numbered from 0", owner,
           value.argument, members.size());
    }

    const ops::ArgumentSpec& spec = members[value.argument];
    try {
      set_member(spec, spec.locate(args), value, kept);
    } catch (const Error& error) {
      fail(error.code(), "{}: {}: {}", owner, spec.name, error.what());
    }
  }
}

kiln_value default_value_of(const ops::ArgumentSpec& member, const void* args) {
  const auto integer = [](std::int64_t value) {
    return kiln_value{0, KILN_VALUE_INTEGER, nullptr, 0, value, 0};
  };
  const auto real = [](std::optional<float> value) {
    return value ? kiln_value{0, KILN_VALUE_REAL, nullptr, 0, 0, *value} : kiln_value{};
  };

  switch (member.type) {
    case Type::flag:
    case Type::choice:
      return integer(member.in<std::uint8_t>(args));
    case Type::int32:
      return integer(member.in<std::int32_t>(args));
    case Type::int64:
    case Type::uint64:
      return integer(member.in<std::int64_t>(args));
    case Type::real:
      return real(member.in<float>(args));
    case Type::scalar:
      return real(member.in<ops::Scalar>(args).value());
    default:
      return {};
  }
}

}  // namespace kiln::c_api
