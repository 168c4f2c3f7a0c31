// A cubin's ELF structure. The driver is given a cubin without its size, and trusts every offset in it.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

namespace kiln::compile {

/// The symbols of its kernels. Nothing unless it is a cubin whose tables and sections all lie within it.
std::optional<std::vector<std::string_view>> read_cubin_kernels(std::string_view cubin);

}  // namespace kiln::compile
