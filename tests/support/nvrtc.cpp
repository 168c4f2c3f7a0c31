#include "support/nvrtc.hpp"

#include <fstream>

#include "cuda/library_names.hpp"
#include "platform/environment.hpp"
#include "platform/shared_library.hpp"

namespace kiln::test {

cuda::NvrtcFiles installed_nvrtc() {
  return cuda::require_found(cuda::search_nvrtc(platform::variable("KILN_NVRTC"), std::nullopt));
}

std::string soname_of(const cuda::NvrtcFiles& nvrtc) {
  return std::string(cuda::nvrtc_stem) + std::to_string(nvrtc.version.major);
}

void install_other_build(const fs::path& directory) {
  const cuda::NvrtcFiles nvrtc = installed_nvrtc();
  std::string library = read(nvrtc.library);
  ++library.at(library.find(platform::read_build_id(nvrtc.library).value_or("no id")));

  fs::create_directories(directory);
  std::ofstream(directory / soname_of(nvrtc), std::ios::binary) << library;
  fs::copy_file(nvrtc.builtins, directory / nvrtc.builtins.filename());
}

}  // namespace kiln::test
