// Lists what a fatbin holds, so that kiln can pick the cubin for a GPU without a driver.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "cuda/versions.hpp"

namespace kiln::compile {

struct FatbinEntry {
  bool is_cubin;  ///< or else PTX or an object for link-time optimisation
  cuda::Capability capability;
  std::string_view bytes;  ///< which may be compressed
};

/// Returns nothing if the bytes are no fatbin, or if an entry lies outside them.
std::optional<std::vector<FatbinEntry>> read_fatbin(std::string_view fatbin);

}  // namespace kiln::compile
