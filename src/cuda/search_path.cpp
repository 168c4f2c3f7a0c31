#include "cuda/search_path.hpp"

#include <algorithm>
#include <string>
#include <vector>

#include "core/text.hpp"
#include "cuda/library_names.hpp"
#include "platform/environment.hpp"
#include "platform/files.hpp"
#include "platform/shared_library.hpp"

namespace kiln::cuda {
namespace {

using Directories = std::vector<std::filesystem::path>;

Directories beside_program() {
  const auto directory = platform::program_directory();
  if (!directory) {
    return {};
  }
  return {*directory, directory->parent_path() / "lib"};
}

Directories in_toolkit(const char* variable) {
  const auto root = platform::variable(variable);
  if (!root) {
    return {};
  }
  return {std::filesystem::path(*root) / "lib64", std::filesystem::path(*root) / "lib"};
}

/// An environment's own libraries, then those of NVIDIA's wheels in it.
Directories in_environment(const char* variable) {
  const auto root = platform::variable(variable);
  if (!root) {
    return {};
  }

  const std::filesystem::path lib = std::filesystem::path(*root) / "lib";
  Directories directories = {lib};
  for (const std::string& python : platform::list_directory(lib, "python3")) {
    for (const LibraryNames& names : library_names) {
      directories.push_back(lib / python / "site-packages" / names.nvrtc_wheel_dir);
    }
  }
  return directories;
}

/// The default toolkits, then the others from newest to oldest.
Directories in_install_folders() {
  const auto release = [](const std::string& name) {
    std::vector<long long> numbers;
    for (const std::string_view part : split(name, "-.")) {
      numbers.push_back(parse_integer(part).value_or(0));
    }
    return numbers;
  };
  std::vector<std::string> toolkits = platform::list_directory("/usr/local", "cuda-");
  std::ranges::sort(toolkits, std::greater{}, release);

  Directories directories = {"/usr/local/cuda/lib64", "/opt/cuda/lib64"};
  for (const std::string& toolkit : toolkits) {
    directories.push_back(std::filesystem::path("/usr/local") / toolkit / "lib64");
  }
  return directories;
}

}  // namespace

void search_places(std::string_view stem, const std::function<bool(const Place&)>& visit) {
  Directories seen;
  const auto found_in = [&](std::string_view origin, const Directories& directories) {
    return std::ranges::any_of(directories, [&](const std::filesystem::path& directory) {
      if (std::ranges::find(seen, directory) != seen.end()) {
        return false;
      }
      seen.push_back(directory);
      return visit({directory, origin});
    });
  };

  if (found_in("beside the program", beside_program())) {
    return;
  }
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (found_in(variable, in_toolkit(variable))) {
      return;
    }
  }
  // A virtual environment is often activated on top of a conda one, and never the other way round.
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (found_in(variable, in_environment(variable))) {
      return;
    }
  }
  if (!found_in("the loader's path", platform::loader_directories(stem))) {
    found_in("a usual install folder", in_install_folders());
  }
}

}  // namespace kiln::cuda
