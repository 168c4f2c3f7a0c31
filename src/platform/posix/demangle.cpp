#include "platform/demangle.hpp"

#include <cstdlib>
#include <memory>

#include <cxxabi.h>

namespace kiln::platform {

std::optional<std::string> demangle(const std::string& symbol) {
  // The demangler also reads bare types, and would turn a kernel named "f" into "float".
  if (!symbol.starts_with("_Z")) {
    return std::nullopt;
  }

  const std::unique_ptr<char, void (*)(void*)> text(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
  if (!text) {
    return std::nullopt;
  }
  return text.get();
}

}  // namespace kiln::platform
