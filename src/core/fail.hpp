#pragma once

#include <kiln/error.hpp>

#include "core/format.hpp"

namespace kiln {

[[noreturn]] void throw_error(ErrorCode code, fmt::string_view format, fmt::format_args arguments);

/// Throws an Error. The formatting is out of line, so a check costs its caller only a comparison.
template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<const Args&...> format, const Args&... arguments) {
  throw_error(code, format, fmt::make_format_args(arguments...));
}

}  // namespace kiln
