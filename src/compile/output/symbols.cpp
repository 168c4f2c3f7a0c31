#include "compile/output/symbols.hpp"

#include <cstdlib>
#include <memory>
#include <vector>

#ifdef _MSC_VER
#include <nv_decode.h>
extern "C" void kiln_cufilt_free(void* text);  // See cmake/cufilt.cmake.
#else
#include <cxxabi.h>
#endif

#include "compile/syntax/renamed_names.hpp"
#include "core/text.hpp"

namespace kiln::compile {

std::optional<std::string> demangle(const std::string& symbol) {
  // A demangler also reads bare types, and would make "float" of a kernel named `f`.
  if (!symbol.starts_with("_Z")) {
    return std::nullopt;
  }

  using Text = std::unique_ptr<char, void (*)(void*)>;
  int status = 0;
#ifdef _MSC_VER
  const Text text(__cu_demangle(symbol.c_str(), nullptr, nullptr, &status), kiln_cufilt_free);
#else
  const Text text(abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, &status), std::free);
#endif
  return status == 0 ? std::optional(with_original_names(text.get())) : std::nullopt;
}

std::string leading_name(std::string_view symbol) {
  // Each identifier follows its length, and an L if it is static: "_ZN2nsL5scaleI...".
  std::string_view rest = symbol;
  const bool is_nested = consume(rest, "_ZN");
  std::vector<std::string> parts;
  for (bool has_more = is_nested || consume(rest, "_Z"); has_more; has_more = is_nested) {
    consume(rest, "L");
    const std::string_view digits = rest.substr(0, rest.find_first_not_of("0123456789"));
    const auto length = static_cast<std::size_t>(parse_integer(digits).value_or(0));
    if (length == 0 || length > rest.size() - digits.size()) {
      break;
    }
    parts.push_back(with_original_names(std::string(rest.substr(digits.size(), length))));
    rest.remove_prefix(digits.size() + length);
  }

  std::erase_if(parts, [](const std::string& it) { return it.starts_with("_GLOBAL__N"); });  // anonymous
  return parts.empty() ? std::string(symbol) : join(parts, "::") + (rest.starts_with('I') ? "<...>" : "");
}

}  // namespace kiln::compile
