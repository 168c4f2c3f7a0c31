// What the operations that ship with kiln have in common.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <kiln/ops/define.hpp>

#include "core/format.hpp"

namespace kiln::ops {

/// Returns the files of kernels_src/. The build generates this function.
std::span<const EmbeddedFile> shipped_files();

/// Every shipped kernel waits for the one in front by itself, and so may start early. One whose blocks must
/// all be resident and evenly spread does not, since they would be placed around the blocks of that one.
enum class Start : bool { early, in_turn };

/// Returns the file of kernels_src/ with this path.
constexpr KernelFile shipped_file(std::string_view path, Start start = Start::early) {
  return {.path = path,
          .folder = shipped_files,
          .flags = "-std=c++17",
          .type_prefix = "kiln::",
          .starts_early = start == Start::early};
}

/// Returns the options for a generated `source`, with the files of kernels_src/ that it includes.
ProgramOptions options_with_shipped_headers(std::string_view source);

/// Returns how kernels_src/ spells a type.
inline std::string device_type(DType type) {
  return "kiln::" + std::string(name_of(type));
}

enum class Pass : std::uint8_t { forward, backward };

/// Refuses a call with a formatted reason. `call` is a `Call` or its checked arguments.
template <class Caller, class... Values>
[[noreturn]] void refuse(const Caller& call, fmt::format_string<const Values&...> format,
                         const Values&... values) {
  call.refuse(format_erased(format, fmt::make_format_args(values...)));
}

using Operations = std::vector<const Operation*>;

template <class... Ops>
Operations operations_of() {
  return {&operation_of<Ops>()...};
}

}  // namespace kiln::ops
