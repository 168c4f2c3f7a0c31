#include "platform/demangle.hpp"

#include "core/itanium.hpp"

namespace kiln::platform {

std::optional<std::string> demangle(const std::string& symbol) {
  return demangle_itanium(symbol);  // MSVC's runtime knows only its own scheme
}

}  // namespace kiln::platform
