// Finding the parts of the toolkit that go with an NVRTC. Each is looked for where it would have been
// installed together with it and then, unless KILN_NVRTC named that NVRTC, in the places of the search for
// NVRTC.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cuda/nvrtc_search.hpp"

namespace kiln::cuda {

struct ToolkitHeaders {
  std::vector<std::filesystem::path> directories;
  Version version;
};

std::optional<ToolkitHeaders> find_toolkit_headers(const NvrtcFiles& nvrtc);

struct LinkerFile {
  std::filesystem::path library;
  std::string build_id;
};

/// nvJitLink.
std::optional<LinkerFile> find_linker(const NvrtcFiles& nvrtc);

}  // namespace kiln::cuda
