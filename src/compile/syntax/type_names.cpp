#include "compile/syntax/type_names.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <span>
#include <utility>

#include <kiln/template_argument.hpp>

#include "compile/syntax/tokens.hpp"
#include "core/format.hpp"
#include "core/text.hpp"

namespace kiln {
namespace compile {
namespace {

/// These spellings differ between compilers, or between host and device.
constexpr auto respellings = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"{anonymous}::", ""},
    {"(anonymous namespace)::", ""},
    {"`anonymous namespace'::", ""},
    {"`anonymous-namespace'::", ""},
    {"kiln::Half", "__half"},
    {"kiln::BFloat16", "__nv_bfloat16"},
    {"__int64", "long long"},
});

bool is_integer_word(std::string_view word) {
  return is_listed("signed unsigned char short int long", word);
}

/// Returns the usual spelling of words such as "long unsigned int". A `long` of 64 bits becomes `int64_t`,
/// which means the same on either system.
std::string integer_type(std::span<const std::string_view> words) {
  const auto count = [&](std::string_view word) { return std::ranges::count(words, word); };
  const std::string sign = count("unsigned") > 0 ? "unsigned " : "";
  if (count("char") > 0) {
    return (count("signed") > 0 ? "signed " : sign) + "char";
  }
  if (count("short") > 0) {
    return sign + "short";
  }
  if (count("long") == 1 && sizeof(long) == sizeof(long long)) {
    return sign.empty() ? "int64_t" : "uint64_t";
  }
  return sign + (count("long") > 1 ? "long long" : "int");
}

std::string device_spelling(std::string_view type) {
  // Each parameter of each kernel passes through here, and most have one of these types.
  std::string_view plain = type.substr(0, type.find_last_not_of('*') + 1);
  consume(plain, "const ");
  if (is_listed("float double int bool void", plain)) {
    return std::string(type);
  }

  std::string respelled(type);
  for (const auto& [from, to] : respellings) {
    respelled = replace_all(std::move(respelled), from, to);
  }

  std::string name;
  const std::vector<std::string_view> parts = tokenize(respelled);
  for (auto part = parts.begin(); part != parts.end();) {
    const auto end = std::find_if_not(part, parts.end(), is_integer_word);
    const std::string word = end != part ? integer_type({part, end}) : std::string(*part);
    part = std::max(end, part + 1);
    if (!is_listed("struct class enum union", word)) {
      const bool needs_space = !trailing_word(name).empty() && is_word(word);
      name += needs_space ? ' ' + word : word;
    }
  }
  return name;
}

}  // namespace

std::string canonical_type(std::string_view type) {
  std::string name = device_spelling(type);
  for (const auto& [alias, integer] : {std::pair<std::string_view, std::string_view>("int64_t", "long long"),
                                       {"uint64_t", "unsigned long long"}}) {
    for (std::size_t at = find_word(name, alias); at != npos; at = find_word(name, alias)) {
      name.replace(at, alias.size(), integer);
    }
  }
  return name;
}

}  // namespace compile

std::string detail::type_name(std::string_view spelling) {
  // GCC writes "... [with T = float]", Clang "... [T = float]", and MSVC "...spelling_of<float>(void)...".
  const bool is_bracketed = spelling.ends_with(']');
  const std::string_view opening = is_bracketed ? "T = " : "spelling_of<";
  const std::size_t begin = spelling.find(opening) + opening.size();
  return compile::device_spelling(spelling.substr(begin, spelling.rfind(is_bracketed ? ']' : '>') - begin));
}

TemplateArgument::TemplateArgument(DType type) {
  constexpr std::array<std::string_view, 8> names = {"float", "__half",  "__nv_bfloat16", "unsigned char",
                                                     "int",   "int64_t", "short",         "__nv_fp8_e5m2"};
  size_of(type);  // This throws for a value that is no type.
  text_ = names.at(static_cast<std::size_t>(type));
}

std::string TemplateArgument::signed_literal(long long value) {
  return value == std::numeric_limits<long long>::min() ? formatted("({}-1)", value + 1)
                                                        : std::to_string(value);
}

std::string TemplateArgument::unsigned_literal(unsigned long long value) {
  return std::to_string(value) + (std::in_range<long long>(value) ? "" : "ULL");
}

std::string TemplateArgument::cast(std::string_view spelling, const std::string& number) {
  const std::string type = detail::type_name(spelling);
  return contains(type, "<unnamed") || contains(type, "(unnamed") ? number
                                                                  : formatted("({}){}", type, number);
}

std::string instantiation(std::string_view name, const std::vector<TemplateArgument>& arguments) {
  std::vector<std::string> texts;
  std::ranges::transform(arguments, std::back_inserter(texts), &TemplateArgument::text);
  return arguments.empty() ? std::string(name) : formatted("{}<{}>", name, join(texts, ", "));
}

}  // namespace kiln
