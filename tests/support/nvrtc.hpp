#pragma once

#include "cuda/nvrtc_search.hpp"
#include "support/files.hpp"

namespace kiln::test {

/// The NVRTC that a Runtime without a driver would use here.
cuda::NvrtcFiles installed_nvrtc();

/// The name by which a directory holds this NVRTC, such as "libnvrtc.so.13".
std::string soname_of(const cuda::NvrtcFiles& nvrtc);

/// Installs a copy of that NVRTC in `directory`, as a wheel would, but with another build id.
void install_other_build(const fs::path& directory);

}  // namespace kiln::test
