#include <array>

#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "core/format.hpp"
#include "core/text.hpp"
#include "define/arguments.hpp"
#include "define/problems.hpp"

namespace kiln::cli {
namespace {

/// Returns the default of a setting that has one as a number or a name, or else nothing.
std::string default_of(const ops::ArgumentSpec& argument, const void* defaults) {
  const std::optional<double> number = ops::number_in(argument, defaults);
  if (number && argument.type == ops::ArgumentType::choice) {
    return std::string(split(argument.choices, " ").at(static_cast<std::size_t>(*number)));
  }
  if (number && argument.type == ops::ArgumentType::flag) {
    return *number != 0 ? "true" : "false";
  }
  return number ? formatted("{:g}", *number) : "";
}

Json arguments_as_json(std::span<const ops::ArgumentSpec> arguments, void* defaults) {
  constexpr std::array uses = {"input", "output", "updated"};
  Json list = Json::array();
  for (const ops::ArgumentSpec& argument : arguments) {
    const ops::TensorRules& rules = argument.rules;
    const bool has_types = argument.is_tensor() || argument.type == ops::ArgumentType::list;
    const std::string values = has_types ? rules.types.text() : std::string(argument.range.text);

    Json entry = {{"name", argument.name}, {"kind", kind_of(argument)}, {"required", !rules.optional}};
    const auto add = [&](const char* key, std::string_view text) {
      if (!text.empty()) {
        entry[key] = text;
      }
    };
    add("use",
        argument.type <= ops::ArgumentType::list ? uses.at(static_cast<std::size_t>(argument.use)) : "");
    add("shape", rules.shape);
    add("values", argument.choices.empty() ? values : replace_all(std::string(argument.choices), " ", ", "));
    add("type_of", rules.type_of);
    add("may_be", rules.may_be);
    add("default", default_of(argument, defaults));
    if (argument.type == ops::ArgumentType::records) {
      entry["members"] = arguments_as_json(argument.records.members,
                                           argument.records.make(argument.locate(defaults), 1).get());
    }
    list.push_back(entry);
  }
  return list;
}

Json function_as_json(const ops::Operation& operation) {
  Json function = {
      {"name", operation.name}, {"summary", operation.summary}, {"recorded_as", operation.recorded_as}};
  ops::with_default_args(
      operation, [&](void* args) { function["arguments"] = arguments_as_json(operation.arguments, args); });
  return function;
}

Json operation_as_json(const ops::Operation& operation) {
  Json fields = Json::array();
  for (const ops::FieldSpec& field : operation.fields) {
    fields.push_back({
        {"name", field.name},
        {"values", values_of(field)},
        {"default", field.rules.fallback.empty() ? Json() : Json(field.rules.fallback)},
        {"meaning", meaning_of(field)},
    });
  }
  return {{"name", operation.name}, {"summary", operation.summary}, {"fields", fields}};
}

void print_as_text(const ops::Operation& operation) {
  print_result(formatted("{}: {}", operation.name, operation.summary));
  for (const ops::FieldSpec& field : operation.fields) {
    const std::string fallback =
        field.rules.fallback.empty() ? "required" : formatted("default: {}", field.rules.fallback);
    print_result(
        formatted("  {:<20} {:<22} {:<22} {}", field.name, values_of(field), fallback, meaning_of(field)));
  }
}

void print_without_kernels(const ops::Operation& operation) {
  print_result(formatted("{}: {}", operation.name, operation.summary));
  print_result(operation.recorded_as.empty() ? "  has no kernels of its own"
                                             : formatted("  is warmed as {}", operation.recorded_as));
}

}  // namespace

int run_ops(const CommonArguments& common) {
  Json all = {{"ops", Json::array()}, {"functions", Json::array()}};
  for (const ops::Operation* const operation : ops::operations()) {
    if (operation->run != nullptr) {
      all["functions"].push_back(function_as_json(*operation));
    }
    if (operation->kernels != nullptr && common.json) {
      all["ops"].push_back(operation_as_json(*operation));
    } else if (operation->kernels != nullptr) {
      print_as_text(*operation);
    } else if (!common.json) {
      print_without_kernels(*operation);
    }
  }

  if (common.json) {
    print_json(all);
  }
  return exit_done;
}

}  // namespace kiln::cli
