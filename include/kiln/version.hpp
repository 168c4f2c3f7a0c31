#pragma once

#include <string_view>

#include <kiln/export.hpp>

namespace kiln {

/// The library's version, as "major.minor.patch".
KILN_API std::string_view version() noexcept;

}  // namespace kiln
