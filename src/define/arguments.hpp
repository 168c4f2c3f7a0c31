// Reads the argument struct of an operation that is known only by its description.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include <kiln/ops/define/operation.hpp>
#include <kiln/ops/tensor_list.hpp>

namespace kiln::ops {

/// Calls `use` with an argument struct of `operation` that is on the stack and has its defaults.
template <class Action>
void with_default_args(const Operation& operation, Action use) {
  operation.with_args([](void* args, void* context) { (*static_cast<Action*>(context))(args); }, &use);
}

/// Returns a word for the argument's type, such as "tensor" or "integer".
inline std::string_view kind_of(const ArgumentSpec& argument) {
  // These are in the order of `ArgumentType`.
  constexpr std::array kinds = {"tensor", "tensor",  "word",    "word",    "workspace", "list",    "bool",
                                "choice", "integer", "integer", "integer", "real",      "integer", "real",
                                "Scalar", "Scalar",  "Step",    "text",    "handle",    "structs"};
  static_assert(kinds.size() == static_cast<std::size_t>(ArgumentType::records) + 1);
  return kinds.at(static_cast<std::size_t>(argument.type));
}

/// Returns the value of a setting that holds one number from the host.
inline std::optional<double> number_in(const ArgumentSpec& setting, const void* args) {
  switch (setting.type) {
    case ArgumentType::flag:
    case ArgumentType::choice:
      return setting.in<unsigned char>(args);
    case ArgumentType::int32:
      return setting.in<std::int32_t>(args);
    case ArgumentType::int64:
      return static_cast<double>(setting.in<std::int64_t>(args));
    case ArgumentType::real:
      return setting.in<float>(args);
    case ArgumentType::optional_int32:
      return setting.in<std::optional<std::int32_t>>(args);
    case ArgumentType::optional_real:
      return setting.in<std::optional<float>>(args);
    case ArgumentType::uint64:
      return static_cast<double>(setting.in<std::uint64_t>(args));
    case ArgumentType::scalar:
      return setting.in<Scalar>(args).value();
    default:
      return std::nullopt;
  }
}

}  // namespace kiln::ops
