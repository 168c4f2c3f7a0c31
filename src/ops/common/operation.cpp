#include "ops/common/operation.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace kiln::ops {
namespace {

/// Far more than any GPU has room for, and far from overflowing.
constexpr double largest_count = 0x1p40;

/// kiln's own spelling of each type comes first.
constexpr auto type_spellings = std::to_array<std::pair<std::string_view, DType>>({
    {"f32", DType::f32},
    {"f16", DType::f16},
    {"bf16", DType::bf16},
    {"float32", DType::f32},
    {"float16", DType::f16},
    {"bfloat16", DType::bf16},
    {"fp32", DType::f32},
    {"fp16", DType::f16},
    {"float", DType::f32},
    {"half", DType::f16},
});

std::int64_t parse_type(const Field& field, std::string_view text) {
  const std::string lower = to_lower(text);
  std::string_view word = lower;
  consume(word, "torch.");

  constexpr std::array<std::pair<std::string_view, std::int64_t>, 3> for_lists = {
      {{"e5m2", field_value(DType::e5m2)}, {"i16", field_value(DType::i16)}, {"none", no_list}}};
  for (const auto& [spelling, value] : for_lists) {
    if (word == spelling && field.type == FieldType::list_dtype) {
      return value;
    }
  }

  std::vector<std::string_view> known;
  for (const auto& [spelling, dtype] : type_spellings) {
    if (word == spelling) {
      return field_value(dtype);
    }
    known.push_back(spelling);
  }
  fail(ErrorCode::invalid_argument, "{} is '{}', but must be {}{}", field.name, excerpt(text),
       values_of(field), suggestion(word, known));
}

std::string spell(FieldType type, std::int64_t value) {
  if (type == FieldType::dtype || type == FieldType::list_dtype) {
    return value == no_list ? "none" : std::string(name_of(static_cast<DType>(value)));
  }
  return type == FieldType::flag ? formatted("{}", value != 0) : std::to_string(value);
}

}  // namespace

std::string_view values_of(const Field& field) {
  if (field.type == FieldType::dtype || field.type == FieldType::list_dtype) {
    return field.dtypes;
  }
  return field.type == FieldType::flag ? "true or false" : "a positive integer";
}

std::int64_t parse_field(const Field& field, std::string_view text) {
  text = trim(text);
  if (field.type == FieldType::dtype || field.type == FieldType::list_dtype) {
    return parse_type(field, text);
  }
  if (const auto flag = parse_flag(text); flag && field.type == FieldType::flag) {
    return field_value(*flag);
  }

  const double count = field.type == FieldType::count ? parse_real(text).value_or(0) : 0;
  if (count < 1 || count > largest_count || count != std::floor(count)) {
    fail(ErrorCode::invalid_argument, "{} is '{}', but must be {}{}", field.name, excerpt(text),
         values_of(field), count > largest_count ? " up to 2^40" : "");
  }
  return static_cast<std::int64_t>(count);
}

Problem::Problem(std::span<const Field> fields, const FieldValues& given) : fields_(fields) {
  for (const Field& field : fields) {
    const auto found = std::ranges::find(given, field.name, &FieldValues::value_type::first);
    if (found == given.end() && field.fallback.empty()) {
      fail(ErrorCode::invalid_argument, "the field '{}' is required: {}", field.name, field.meaning);
    }
    values_.push_back(found != given.end() ? found->second : default_of(field));
  }
}

std::vector<Problem> Problem::expand(std::span<const Field> fields, const FieldLists& lists) {
  std::vector<FieldValues> combinations(1);
  for (const Field& field : fields) {
    const auto given = lists.find(field.name);
    if (given == lists.end()) {
      continue;
    }

    std::vector<FieldValues> extended;
    for (const FieldValues& combination : combinations) {
      for (const std::string& text : given->second) {
        extended.emplace_back(combination).emplace_back(field.name, parse_field(field, text));
      }
    }
    combinations = std::move(extended);
  }

  std::vector<Problem> problems;
  for (const FieldValues& combination : combinations) {
    problems.emplace_back(fields, combination);
  }
  return problems;
}

manifest::OpEntry Problem::entry(std::string_view operation) const {
  manifest::OpEntry entry{std::string(operation)};
  for (const Field& field : fields_) {
    if (field.fallback.empty() || value(field.name) != default_of(field)) {
      entry.fields.push_back({std::string(field.name), {spell(field.type, value(field.name))}});
    }
  }
  return entry;
}

std::int64_t Problem::value(std::string_view field) const {
  return values_.at(
      static_cast<std::size_t>(std::ranges::find(fields_, field, &Field::name) - fields_.begin()));
}

std::int64_t Problem::default_of(const Field& field) const {
  const bool follows_another = std::ranges::count(fields_, field.fallback, &Field::name) > 0;
  return follows_another ? value(field.fallback) : parse_field(field, field.fallback);
}

}  // namespace kiln::ops
