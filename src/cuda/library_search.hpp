// Finding the libraries that only some operations need.
#pragma once

#include <filesystem>
#include <optional>

#include "cuda/versions.hpp"

namespace kiln::cuda {

/// What the `setting` names, or else the first in the places of the search for NVRTC that this driver can
/// run. Throws, with the places that were tried, if there is none.
std::filesystem::path find_cublaslt(const std::optional<std::filesystem::path>& setting,
                                    std::optional<Version> driver);

}  // namespace kiln::cuda
