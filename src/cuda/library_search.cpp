#include "cuda/library_search.hpp"

#include <vector>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "cuda/library_names.hpp"
#include "cuda/nvrtc_search.hpp"
#include "cuda/search_path.hpp"
#include "platform/paths.hpp"

namespace kiln::cuda {
namespace {

namespace fs = std::filesystem;

struct WantedLibrary {
  std::string_view title;
  std::string_view variable;
  std::string_view wheels;
  std::string_view packages;  ///< what its folder is called where it has its own
  std::string_view stem;
  std::vector<std::string> files = {};
};

bool is_present(const fs::path& file) {
  std::error_code error;
  return fs::is_regular_file(file, error);
}

std::optional<fs::path> library_beside(const fs::path& lib, const WantedLibrary& wanted) {
  const Directories directories = library_directories_beside(lib, wanted.packages);
  for (const std::string& file : wanted.files) {
    for (const fs::path& directory : directories) {
      if (is_present(directory / file)) {
        return directory / file;
      }
    }
  }
  return std::nullopt;
}

fs::path find_library(const WantedLibrary& wanted, const std::optional<fs::path>& setting,
                      const std::optional<fs::path>& nvrtc_setting, std::optional<Version> driver) {
  if (setting && is_present(*setting)) {
    return *setting;
  }

  std::optional<fs::path> found;
  std::vector<std::string> tried;
  const auto look_in = [&](const SearchDirectory& candidate) {
    tried.push_back(formatted("{} ({})", text_of(candidate.path), candidate.origin));
    found = library_beside(candidate.path, wanted);
    return found.has_value();
  };

  if (setting == "none") {
    tried.push_back(formatted("nothing, since {} is none", wanted.variable));
  } else if (setting) {
    walk_named_directory({*setting, wanted.variable}, look_in);
  } else if (!walk_search_path(wanted.stem, look_in)) {
    // A toolkit that was named, or that a link leads to, is in none of the directories of the search path.
    const auto nvrtc = search_nvrtc(nvrtc_setting, driver).found;
    walk_directories(nvrtc ? directories_along_links(nvrtc->found_at) : Directories(), "beside NVRTC",
                     look_in);
  }

  if (!found) {
    fail(ErrorCode::no_library,
         "{} was not found. Install it from NVIDIA's packages or wheels ({}){}, or set {} to the library or "
         "its directory. Looked for {} in:\n  {}",
         wanted.title, wanted.wheels, setting ? formatted(" and unset {}", wanted.variable) : "",
         wanted.variable, join(wanted.files, " or "), join(tried, "\n  "));
  }
  return *found;
}

}  // namespace

fs::path find_cublaslt(const std::optional<fs::path>& setting, std::optional<Version> driver,
                       const std::optional<fs::path>& nvrtc_setting) {
  const std::string_view wheels = driver && driver->major == 12
                                      ? "nvidia-cublas-cu12"
                                      : "nvidia-cublas for CUDA 13, nvidia-cublas-cu12 for CUDA 12";
  WantedLibrary wanted{"cuBLASLt", "KILN_CUBLASLT", wheels, "cublas cuda_cublas libcublas", cublaslt_stem};
  for (const LibraryNames& names : library_names) {
    if (!driver || names.major <= driver->major) {
      wanted.files.emplace_back(names.cublaslt);
    }
  }
  return find_library(wanted, setting, nvrtc_setting, driver);
}

fs::path find_nccl(const std::optional<fs::path>& setting, const std::optional<fs::path>& nvrtc_setting) {
  constexpr std::string_view wheels = "nvidia-nccl-cu13 for CUDA 13, nvidia-nccl-cu12 for CUDA 12";
  const WantedLibrary wanted{"NCCL", "KILN_NCCL", wheels, "nccl cuda_nccl", nccl_file, {nccl_file}};
  return find_library(wanted, setting, nvrtc_setting, std::nullopt);
}

fs::path find_cufile(const std::optional<fs::path>& setting, const std::optional<fs::path>& nvrtc_setting) {
  constexpr std::string_view wheels =
      "nvidia-cufile for CUDA 13, nvidia-cufile-cu12 for CUDA 12, on Linux only";
  const WantedLibrary wanted{"cuFile", "KILN_CUFILE", wheels, "cufile libcufile", cufile_file, {cufile_file}};
  return find_library(wanted, setting, nvrtc_setting, std::nullopt);
}

}  // namespace kiln::cuda
