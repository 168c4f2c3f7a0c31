#pragma once

#include <string>

#include <kiln/tensor.hpp>

namespace kiln {

/// Such as "[2, 3]".
std::string to_string(const Dims& dims);

}  // namespace kiln
