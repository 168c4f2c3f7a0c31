#include "cuda/library_search.hpp"

#include <algorithm>
#include <vector>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "cuda/library_names.hpp"
#include "cuda/search_path.hpp"
#include "platform/paths.hpp"

namespace kiln::cuda {
namespace {

namespace fs = std::filesystem;

struct WantedLibrary {
  std::string_view title;
  std::string_view variable;
  std::string_view wheels;
  std::string_view wheel_folder;  ///< beside NVRTC's, where it has a wheel root of its own
  std::string_view stem;
  std::vector<std::string_view> files = {};
};

bool is_present(const fs::path& file) {
  std::error_code error;
  return fs::is_regular_file(file, error);
}

fs::path find_library(const WantedLibrary& wanted, const std::optional<fs::path>& setting) {
  if (setting && is_present(*setting)) {
    return *setting;
  }

  fs::path found;
  std::vector<std::string> tried;
  const auto look_in = [&](const Place& place) {
    tried.push_back(formatted("{} ({})", text_of(place.directory), place.origin));
    const fs::path own_wheel =
        place.directory.parent_path().parent_path() / wanted.wheel_folder / place.directory.filename();
    return std::ranges::any_of(wanted.files, [&](std::string_view file) {
      found = (setting || is_present(place.directory / file) ? place.directory : own_wheel) / file;
      return is_present(found);
    });
  };
  if (!setting) {
    search_places(wanted.stem, look_in);
  } else if (*setting == "none") {
    tried.push_back(formatted("nothing, since {} is none", wanted.variable));
  } else {
    look_in({*setting, wanted.variable});
  }

  if (!is_present(found)) {
    fail(
        ErrorCode::no_library,
        "{} was not found. Install it from NVIDIA's packages or wheels ({}), or set {} to the library or its "
        "directory. Looked for {} in:\n  {}",
        wanted.title, wanted.wheels, wanted.variable,
        join(std::vector<std::string>(wanted.files.begin(), wanted.files.end()), " or "),
        join(tried, "\n  "));
  }
  return found;
}

platform::SharedLibrary open_found(const fs::path& file, std::string_view title) {
  std::string reason;
  const auto library = platform::SharedLibrary::open(file, reason);
  if (!library) {
    fail(ErrorCode::no_library, "cannot load {}: {}. Reinstall {}", text_of(file), reason, title);
  }
  return *library;
}

}  // namespace

fs::path find_cublaslt(const std::optional<fs::path>& setting, std::optional<Version> driver) {
  WantedLibrary wanted{"cuBLASLt", "KILN_CUBLASLT",
                       "nvidia-cublas for CUDA 13, nvidia-cublas-cu12 for CUDA 12", "cublas", cublaslt_stem};
  for (const LibraryNames& names : library_names) {
    if (!driver || names.major <= driver->major) {
      wanted.files.push_back(names.cublaslt);
    }
  }
  return find_library(wanted, setting);
}

fs::path find_nccl(const std::optional<fs::path>& setting) {
  return find_library(
      {"NCCL", "KILN_NCCL", "nvidia-nccl-cu13 or nvidia-nccl-cu12", "nccl", nccl_file, {nccl_file}}, setting);
}

OptionalLibrary::OptionalLibrary(fs::path file, std::string_view title, std::string_view expected)
    : file_(std::move(file)), expected_(expected), library_(open_found(file_, title)) {}

void OptionalLibrary::refuse_for_lack_of(const char* name) const {
  fail(ErrorCode::no_library, "{} has no {}, and so is not {}", text_of(file_), name, expected_);
}

}  // namespace kiln::cuda
