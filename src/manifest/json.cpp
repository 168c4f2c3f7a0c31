#include "manifest/json.hpp"

#include <algorithm>
#include <istream>
#include <set>
#include <sstream>
#include <utility>

#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "manifest/document.hpp"

namespace kiln::manifest {
namespace {

using Json = nlohmann::json;

class TreeBuilder final : public Json::json_sax_t {
 public:
  TreeBuilder(std::string_view text, std::string_view origin)
      : text_(text), origin_(origin), input_{std::string(text)} {}

  JsonValue build() && {
    Json::sax_parse(input_, this);
    return std::move(open_.front().members.front());
  }

  bool null() override { return add({}); }
  bool boolean(bool value) override { return add_scalar(value ? "true" : "false"); }
  bool number_integer(number_integer_t value) override { return add_scalar(std::to_string(value)); }
  bool number_unsigned(number_unsigned_t value) override { return add_scalar(std::to_string(value)); }
  bool string(string_t& value) override {
    return add({.kind = JsonValue::Kind::scalar, .text = std::move(value), .is_string = true});
  }
  bool binary(binary_t& /*value*/) override { return null(); }
  bool start_object(std::size_t /*size*/) override { return open(JsonValue::Kind::object); }
  bool start_array(std::size_t /*size*/) override { return open(JsonValue::Kind::list); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  /// The parser spells the number with the decimal point of the host's locale.
  bool number_float(number_float_t /*value*/, const string_t& text) override {
    return add_scalar(replace_all(text, ",", "."));
  }

  bool key(string_t& name) override {
    if (!open_.back().keys.insert(name).second) {
      refuse(origin_, line(), "'{}' stands twice", excerpt(name));
    }
    key_ = std::move(name);
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& token,
                   const Json::exception& error) override {
    std::string_view reason = error.what();
    reason.remove_prefix(contains(reason, " - ") ? reason.find(" - ") + 3 : reason.find(']') + 2);
    refuse(origin_, line(), "this is not JSON: {}",
           token.empty() ? std::string(reason) : replace_all(std::string(reason), token, excerpt(token)));
  }

 private:
  struct Open {
    std::vector<JsonValue> members;
    std::set<std::string> keys;
  };

  /// Returns the line of the token that was read last. To see the end of a number, the parser reads one
  /// character more.
  int line() {
    const auto read = static_cast<std::size_t>(input_.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in));
    for (; counted_ + 1 < read; ++counted_) {
      line_ += text_[counted_] == '\n' ? 1 : 0;
    }
    return line_;
  }

  bool add(JsonValue value) {
    if (++values_ > max_values) {
      refuse(origin_, line(), "the JSON may have at most {} values", max_values);
    }
    value.key = std::exchange(key_, {});
    value.line = line();
    open_.back().members.push_back(std::move(value));
    return true;
  }

  bool add_scalar(std::string text) {
    return add({.kind = JsonValue::Kind::scalar, .text = std::move(text)});
  }

  bool open(JsonValue::Kind kind) {
    if (open_.size() > max_nesting) {
      refuse(origin_, line(), "the JSON may nest at most {} deep", max_nesting);
    }
    add({.kind = kind});
    open_.emplace_back();
    return true;
  }

  bool close() {
    std::vector<JsonValue> members = std::move(open_.back().members);
    open_.pop_back();
    open_.back().members.back().members = std::move(members);
    return true;
  }

  std::string_view text_;
  std::string_view origin_;
  std::istringstream input_;
  std::vector<Open> open_{1};
  std::string key_;
  std::size_t values_ = 0;
  std::size_t counted_ = 0;
  int line_ = 1;
};

}  // namespace

JsonValue parse_json(std::string_view strict, std::string_view origin) {
  return TreeBuilder(strict, origin).build();
}

std::optional<std::string> json_string(std::string_view text) {
  try {
    return Json(text).dump();
  } catch (const Json::type_error&) {
    return std::nullopt;
  }
}

}  // namespace kiln::manifest
