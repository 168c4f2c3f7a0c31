#include "compile/source/binary_input.hpp"

#include <array>
#include <utility>

#include "core/text.hpp"

namespace kiln::compile {

std::optional<cuda::LinkInput> binary_input_named(std::string_view name) {
  using cuda::LinkInput;
  constexpr auto extensions = std::to_array<std::pair<std::string_view, LinkInput>>({
      {".cubin", LinkInput::cubin},
      {".ptx", LinkInput::ptx},
      {".fatbin", LinkInput::fatbin},
      {".o .obj", LinkInput::object},
      {".a .lib", LinkInput::library},
  });

  const std::size_t dot = name.rfind('.');
  const std::string extension = to_lower(dot == npos ? "" : name.substr(dot));
  for (const auto& [listed, kind] : extensions) {
    if (is_listed(listed, extension)) {
      return kind;
    }
  }
  return std::nullopt;
}

}  // namespace kiln::compile
