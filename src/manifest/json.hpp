// Parses JSON into values that know their line numbers, which nlohmann's own values do not.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::manifest {

struct JsonValue {
  enum class Kind { null, scalar, list, object };

  Kind kind = Kind::null;
  std::string key = {};   ///< within an object
  std::string text = {};  ///< a string's contents, or how a number or a truth value is spelled
  std::vector<JsonValue> members = {};
  int line = 0;
  bool is_string = false;
};

inline constexpr std::size_t max_nesting = 16;
inline constexpr std::size_t max_values = 1'000'000;

/// Parses strict JSON. It also refuses a key that occurs twice in one object.
JsonValue parse_json(std::string_view strict, std::string_view origin);

/// Returns `text` as a JSON string, or nothing if it is not UTF-8.
std::optional<std::string> json_string(std::string_view text);

}  // namespace kiln::manifest
