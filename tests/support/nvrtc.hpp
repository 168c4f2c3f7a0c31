#pragma once

#include "cuda/nvrtc_search.hpp"
#include "support/files.hpp"

namespace kiln::test {

/// The NVRTC that a Runtime without a driver would use here.
cuda::NvrtcFiles installed_nvrtc();

/// Such as "libnvrtc.so.13" and "libnvrtc-builtins.so.13.0".
std::string nvrtc_name(int major);
std::string builtins_name(cuda::Version version);

/// Installs a copy of that NVRTC in `directory`, as a wheel would, but with another build id.
void install_other_build(const fs::path& directory);

}  // namespace kiln::test
