#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

namespace kiln::cuda {

/// A directory that may hold NVIDIA's libraries.
struct Place {
  std::filesystem::path directory;
  std::string_view origin;  ///< why it is looked at, such as "CUDA_HOME"
};

/// Calls `visit` for each place in the documented order until it returns true. Later places are not even
/// worked out, which keeps a warm start short. `stem` is what the library's file names start with.
void search_places(std::string_view stem, const std::function<bool(const Place&)>& visit);

}  // namespace kiln::cuda
