// Sources that are not C++, but what a compiler has made of it.
#pragma once

#include <optional>
#include <string_view>

#include "cuda/nvjitlink.hpp"

namespace kiln::compile {

/// Returns the kind of binary that a file's extension stands for, or nothing for a source in C++.
std::optional<cuda::LinkInput> binary_input_named(std::string_view name);

}  // namespace kiln::compile
