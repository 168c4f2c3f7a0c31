#include "cuda/companions.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "cuda/library_names.hpp"
#include "cuda/search_path.hpp"
#include "platform/files.hpp"
#include "platform/paths.hpp"

namespace kiln::cuda {
namespace {

namespace fs = std::filesystem;

std::optional<Version> header_version(const fs::path& include) {
  constexpr std::size_t preamble_size = 64 * std::size_t{1024};  // of a file of over a megabyte
  constexpr std::string_view definition = "#define CUDA_VERSION ";
  std::error_code error;
  const std::string preamble = platform::read_file_part(include / "cuda.h", 0, preamble_size, error);

  const std::size_t at = preamble.find(definition);
  if (at == std::string::npos) {
    return std::nullopt;
  }
  const std::string_view rest = std::string_view(preamble).substr(at + definition.size());
  const auto number = parse_integer(rest.substr(0, rest.find_first_of(whitespace)));
  return number ? std::optional(Version::decode(static_cast<int>(*number))) : std::nullopt;
}

/// Those that were installed with the libraries in `lib`.
std::optional<ToolkitHeaders> headers_beside(const fs::path& lib) {
  const fs::path root = lib.parent_path();
  const fs::path above = root.parent_path();

  // The CUDA 12 wheels each have a root of their own.
  if (const auto version = header_version(above / "cuda_runtime/include")) {
    return ToolkitHeaders{
        {above / "cuda_runtime/include", above / "cuda_cccl/include", above / "cuda_nvcc/include"}, *version};
  }

  // A toolkit or the CUDA 13 wheels; conda; Debian, and CUDA 13 on Windows, whose libraries lie a level
  // deeper.
  std::vector<fs::path> includes = {root / "include"};
  for (const std::string& target : platform::list_directory(root / "targets", "")) {
    includes.push_back(root / "targets" / path_of(target) / "include");
  }
  if (root.filename() == "lib" || root.filename() == "bin") {
    includes.push_back(above / "include");
  }
  for (const fs::path& include : includes) {
    if (const auto version = header_version(include)) {
      return ToolkitHeaders{{include, include / "cccl"}, *version};
    }
  }
  return std::nullopt;
}

std::optional<LinkerFile> linker_beside(const fs::path& lib, std::string_view name) {
  for (const fs::path& file :
       {lib / name, lib.parent_path().parent_path() / "nvjitlink" / lib.filename() / name}) {
    if (const auto build_id = current_build_id(file)) {
      return LinkerFile{file, *build_id};
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<ToolkitHeaders> find_toolkit_headers(const NvrtcFiles& nvrtc) {
  std::optional<ToolkitHeaders> found = headers_beside(nvrtc.library.parent_path());
  if (found && found->version.major == nvrtc.version.major) {
    return found;
  }

  // Another installation's must be of the very same release.
  const auto fits = [&] { return found && found->version == nvrtc.version; };
  if (!nvrtc.was_named) {
    search_places(nvrtc_stem, [&](const Place& place) {
      found = headers_beside(place.directory);
      return fits();
    });
  }
  return fits() ? found : std::nullopt;
}

std::optional<LinkerFile> find_linker(const NvrtcFiles& nvrtc) {
  const std::string_view name =
      std::ranges::find(library_names, nvrtc.version.major, &LibraryNames::major)->nvjitlink;
  std::optional<LinkerFile> found = linker_beside(nvrtc.library.parent_path(), name);
  if (!found && !nvrtc.was_named) {
    search_places(name, [&](const Place& place) {
      found = linker_beside(place.directory, name);
      return found.has_value();
    });
  }
  return found;
}

}  // namespace kiln::cuda
