#include "ops/common/operation.hpp"

#include <algorithm>
#include <optional>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace kiln::ops {
namespace {

std::optional<std::int64_t> try_parse(FieldType type, std::string_view text) {
  if (type == FieldType::dtype) {
    for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
      if (text == name_of(dtype)) {
        return static_cast<std::int64_t>(dtype);
      }
    }
  } else if (type == FieldType::flag) {
    if (text == "true" || text == "false") {
      return text == "true" ? 1 : 0;
    }
  } else if (const auto count = parse_integer(text); count > 0) {
    return count;
  }
  return std::nullopt;
}

std::int64_t parse(const Field& field, std::string_view text) {
  const auto value = try_parse(field.type, text);
  if (!value) {
    fail(ErrorCode::invalid_argument, "{} is '{}', but must be {}", field.name, text, values_of(field.type));
  }
  return *value;
}

}  // namespace

std::string_view values_of(FieldType type) {
  if (type == FieldType::dtype) {
    return "f32, f16 or bf16";
  }
  return type == FieldType::flag ? "true or false" : "a positive integer";
}

std::vector<Problem> Problem::expand(std::span<const Field> fields, const FieldLists& lists) {
  for (const auto& list : lists) {
    if (std::ranges::find(fields, list.first, &Field::name) == fields.end()) {
      fail(ErrorCode::invalid_argument, "there is no field '{}'. `kiln ops` lists them", list.first);
    }
  }

  std::vector<Problem> problems(1);
  for (const Field& field : fields) {
    const auto given = lists.find(field.name);
    if (given == lists.end() && field.fallback.empty()) {
      fail(ErrorCode::invalid_argument, "the field '{}' is required", field.name);
    }

    std::vector<Problem> extended;
    for (const Problem& problem : problems) {
      if (given == lists.end()) {
        const bool follows_another = problem.values_.contains(field.fallback);
        extended.emplace_back(problem).values_[field.name] =
            follows_another ? problem.value(field.fallback) : parse(field, field.fallback);
        continue;
      }
      for (const std::string& text : given->second) {
        Problem& next = extended.emplace_back(problem);
        next.values_[field.name] = parse(field, text);
        next.text_ += formatted("{}{}={}", next.text_.empty() ? "" : " ", field.name, text);
      }
    }
    problems = std::move(extended);
  }
  return problems;
}

}  // namespace kiln::ops
