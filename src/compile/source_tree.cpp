#include "compile/source_tree.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <utility>

#include "compile/scan.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "platform/files.hpp"

namespace kiln::compile {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_file_bytes = std::size_t{64} << 20U;

/// A file on disk, in the embedded folder, or the source string.
struct Location {
  Source::Kind kind;
  fs::path path;
};

/// NVRTC rejects a byte order mark, and silently ignores all that follows a null or a comment's bare CR.
std::string normalise(std::string text, const fs::path& path) {
  if (contains(text, std::string_view("\0", 1))) {
    fail(ErrorCode::invalid_source, "{} has null bytes, so it is binary or UTF-16. Save it as UTF-8",
         path.string());
  }
  if (text.starts_with("\xEF\xBB\xBF")) {
    text.erase(0, 3);
  }
  return replace_all(replace_all(std::move(text), "\r\n", "\n"), "\r", "\n");
}

/// The toolkit's headers count in a key only by their version. So only their names are left to its directory,
/// which in a conda environment holds every other package's headers too.
bool is_toolkit_header(std::string_view name) {
  constexpr std::array<std::string_view, 28> starts = {"builtin_types.h",
                                                       "cccl/",
                                                       "channel_descriptor.h",
                                                       "common_functions.h",
                                                       "cooperative_groups",
                                                       "crt/",
                                                       "cuComplex.h",
                                                       "cub/",
                                                       "cuda.h",
                                                       "cuda/",
                                                       "cuda_",
                                                       "cufft",
                                                       "curand",
                                                       "device_",
                                                       "driver_",
                                                       "host_",
                                                       "library_types.h",
                                                       "math_constants.h",
                                                       "math_functions.h",
                                                       "mma.h",
                                                       "nv/",
                                                       "nvfunctional",
                                                       "sm_",
                                                       "surface_",
                                                       "texture_",
                                                       "thrust/",
                                                       "vector_functions.h",
                                                       "vector_types.h"};
  return !contains(name, "..") &&
         std::ranges::any_of(starts, [&](std::string_view start) { return name.starts_with(start); });
}

/// Past any links among its directories, so that a file has one key however it was reached.
std::string real_origin(const fs::path& origin) {
  std::error_code error;
  const fs::path directory = origin.is_absolute() ? fs::canonical(origin.parent_path(), error) : fs::path();
  return (directory.empty() ? origin : directory / origin.filename()).string();
}

class TreeReader {
 public:
  TreeReader(const Source& source, const std::vector<fs::path>& include_dirs)
      : source_(source), include_dirs_(include_dirs) {}

  SourceTree read() && {
    add({source_.kind(), source_.path()});
    // Linking a file appends the headers that it is the first to reach.
    for (std::size_t index = 0; index < tree_.files.size(); ++index) {
      std::string linked = link(Location(locations_[index]));
      tree_.files[index].text = std::move(linked);
    }
    return std::move(tree_);
  }

 private:
  const EmbeddedFile* find_embedded(const fs::path& path) {
    const auto found = std::ranges::find(source_.folder(), path.generic_string(), &EmbeddedFile::path);
    return found == source_.folder().end() ? nullptr : *tree_.embedded.insert(&*found).first;
  }

  std::string load(const Location& location) {
    if (location.kind == Source::Kind::text) {
      return source_.contents();
    }
    if (location.kind == Source::Kind::embedded) {
      const EmbeddedFile* const file = find_embedded(location.path);
      if (file == nullptr) {
        fail(ErrorCode::invalid_source, "the embedded folder has no file {}", location.path.string());
      }
      return std::string(file->text);
    }

    std::error_code error;
    std::string text = platform::read_file(location.path, error, max_file_bytes);
    if (error) {
      fail(ErrorCode::invalid_source, "cannot read {}: {}", location.path.string(), error.message());
    }
    return text;
  }

  /// Looks beside the including file for a quoted name, then in the embedded folder's root, then in the
  /// include directories. Never in the working directory.
  std::optional<Location> resolve(const IncludeSite& site, const Location& includer) {
    std::vector<Location> candidates;
    if (fs::path(site.name).is_absolute()) {
      candidates.push_back({Source::Kind::file, site.name});
    }
    if (site.quoted && includer.kind != Source::Kind::text) {
      candidates.push_back({includer.kind, includer.path.parent_path() / site.name});
    }
    candidates.push_back({Source::Kind::embedded, site.name});
    for (const fs::path& directory : include_dirs_) {
      candidates.push_back({Source::Kind::file, directory / site.name});
    }

    for (Location& candidate : candidates) {
      std::error_code error;
      if (candidate.kind == Source::Kind::embedded) {
        candidate.path = candidate.path.lexically_normal();
      }
      if (candidate.kind == Source::Kind::file ? fs::is_regular_file(candidate.path, error)
                                               : find_embedded(candidate.path) != nullptr) {
        return candidate;
      }
    }
    return std::nullopt;
  }

  /// Returns the file's name in the tree. A file has one name however it is reached, or `#pragma once` would
  /// fail.
  std::string add(const Location& location) {
    std::error_code error;
    const fs::path real =
        location.kind == Source::Kind::file ? fs::canonical(location.path, error) : location.path;
    const auto [entry, is_new] = indices_.try_emplace({location.kind, real}, tree_.files.size());
    if (is_new) {
      tree_.files.push_back({unused_name(location.path), location.path.lexically_normal().string(), {}});
      locations_.push_back(location);
    }
    return tree_.files[entry->second].name;
  }

  std::string unused_name(const fs::path& path) {
    std::string base = path.filename().string();
    std::ranges::replace_if(base, [](char c) { return c == '"' || c == '\\' || c == '\n'; }, '_');
    const int uses = ++name_uses_[base];
    return uses == 1 ? formatted("{}{}", tree_root, base) : formatted("{}{}/{}", tree_root, uses, base);
  }

  /// What cannot be served becomes an error for the compiler to raise, since it may lie under `#if 0`.
  std::string replacement(const IncludeSite& site, const Location& includer) {
    if (site.name.empty()) {
      return site.is_query ? "kiln_needs_the_name_spelled_out_in_has_include"
                           : "error kiln needs a plain #include with its name spelled out, not:";
    }
    if (const auto header = resolve(site, includer)) {
      return site.is_query ? "1" : formatted("include \"{}\"", add(*header));
    }
    if (is_toolkit_header(site.name)) {
      tree_.needs_toolkit = true;
      return site.is_query ? formatted("__has_include(<{}>)", site.name)
                           : formatted("include <{}>", site.name);
    }
    return site.is_query
               ? "0"
               : formatted(
                     "error cannot find \"{}\" {}in an include directory, and NVRTC has no host headers",
                     site.name, site.quoted ? "beside this file or " : "");
  }

  std::string link(const Location& location) {
    const std::string text = normalise(load(location), location.path);
    std::string linked;
    std::size_t copied = 0;
    for (const IncludeSite& site : find_includes(blank_comments(text))) {
      linked.append(text, copied, site.begin - copied).append(replacement(site, location));
      copied = site.end;
    }
    return linked.append(text, copied);
  }

  const Source& source_;
  const std::vector<fs::path>& include_dirs_;
  SourceTree tree_;
  std::vector<Location> locations_;  // of each file in the tree
  std::map<std::pair<Source::Kind, fs::path>, std::size_t> indices_;
  std::map<std::string, int> name_uses_;
};

}  // namespace

std::string SourceTree::with_origins(std::string log) const {
  // Longest first, because "a.cu" is also the start of "a.cuh".
  std::vector<const SourceFile*> by_length;
  for (const SourceFile& file : files) {
    by_length.push_back(&file);
  }
  std::ranges::sort(by_length, std::greater{}, [](const SourceFile* file) { return file->name.size(); });

  for (const SourceFile* file : by_length) {
    log = replace_all(std::move(log), file->name, file->origin);
  }
  return log;
}

void SourceTree::show_origins() {
  for (SourceFile& file : files) {
    const std::string escaped =
        replace_all(replace_all(real_origin(file.origin), "\\", "\\\\"), "\"", "\\\"");
    file.text.insert(0, formatted("#line 1 \"{}\"\n", escaped));
  }
}

SourceTree read_source_tree(const Source& source, const std::vector<fs::path>& include_dirs) {
  return TreeReader(source, include_dirs).read();
}

}  // namespace kiln::compile
