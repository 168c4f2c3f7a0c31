#include "cuda/search_path.hpp"

#include <algorithm>
#include <string>
#include <vector>

#include "core/text.hpp"
#include "cuda/library_names.hpp"
#include "platform/environment.hpp"
#include "platform/files.hpp"
#include "platform/paths.hpp"
#include "platform/shared_library.hpp"
#include "platform/system.hpp"

namespace kiln::cuda {
namespace {

namespace fs = std::filesystem;

using Directories = std::vector<fs::path>;

Directories beside_program() {
  const auto directory = platform::program_directory();
  if (!directory) {
    return {};
  }
  return {*directory, directory->parent_path() / "lib"};
}

Directories in_toolkit(const std::optional<fs::path>& root) {
  if (!root) {
    return {};
  }
  return {*root / toolkit_library_dirs[0], *root / toolkit_library_dirs[1]};
}

/// An environment's own libraries, then those of NVIDIA's wheels in it.
Directories in_environment(const std::optional<fs::path>& root) {
  if (!root) {
    return {};
  }

  Directories directories = platform::is_windows ? in_toolkit(*root / "Library") : Directories{*root / "lib"};
  const auto add_wheels = [&](const fs::path& python) {
    for (const LibraryNames& names : library_names) {
      directories.push_back(python / "site-packages" / names.nvrtc_wheel_dir);
    }
  };
  if (platform::is_windows) {
    add_wheels(*root / "Lib");
  } else {
    for (const std::string& python : platform::list_directory(*root / "lib", "python3")) {
      add_wheels(*root / "lib" / python);
    }
  }
  return directories;
}

/// The folders of `parent` whose names are `prefix` and a release, from newest to oldest.
Directories releases_in(const fs::path& parent, std::string_view prefix) {
  const auto release = [&](const std::string& name) {
    std::vector<long long> numbers;
    for (const std::string_view part : split(std::string_view(name).substr(prefix.size()), ".")) {
      numbers.push_back(parse_integer(part).value_or(0));
    }
    return numbers;
  };
  std::vector<std::string> names = platform::list_directory(parent, prefix);
  std::ranges::sort(names, std::greater{}, release);

  Directories folders;
  for (const std::string& name : names) {
    folders.push_back(parent / path_of(name));
  }
  return folders;
}

/// The default toolkits, then the others.
Directories in_install_folders() {
  Directories directories;
  if (!platform::is_windows) {
    directories = {"/usr/local/cuda/lib64", "/opt/cuda/lib64"};
    for (const fs::path& toolkit : releases_in("/usr/local", "cuda-")) {
      directories.push_back(toolkit / "lib64");
    }
  } else if (const auto programs = platform::path_variable("ProgramFiles")) {
    for (const fs::path& toolkit : releases_in(*programs / "NVIDIA GPU Computing Toolkit/CUDA", "v")) {
      std::ranges::copy(in_toolkit(toolkit), std::back_inserter(directories));
    }
  }
  return directories;
}

}  // namespace

void search_places(std::string_view stem, const std::function<bool(const Place&)>& visit) {
  Directories seen;
  const auto found_in = [&](std::string_view origin, const Directories& directories) {
    return std::ranges::any_of(directories, [&](const fs::path& directory) {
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
    if (found_in(variable, in_toolkit(platform::path_variable(variable)))) {
      return;
    }
  }
  // A virtual environment is often activated on top of a conda one, and never the other way round.
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (found_in(variable, in_environment(platform::path_variable(variable)))) {
      return;
    }
  }
  if (!found_in("the loader's path", platform::loader_directories(stem))) {
    found_in("a usual install folder", in_install_folders());
  }
}

}  // namespace kiln::cuda
