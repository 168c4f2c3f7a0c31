#include "compile/source/header_search.hpp"

#include <algorithm>

#include "compile/source/standard_headers.hpp"
#include "core/encoding.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "platform/files.hpp"
#include "platform/paths.hpp"

namespace kiln::compile {
namespace {

constexpr std::size_t max_file_bytes = std::size_t{64} << 20U;

}  // namespace

void check_header_paths(const std::map<std::string, std::string>& headers) {
  for (const auto& [path, text] : headers) {
    if (path.empty() || path_of(path).has_root_path()) {
      fail(ErrorCode::invalid_argument,
           "'{}' cannot name one of a program's headers: it must be a relative path", path);
    }
  }
}

HeaderSearch::HeaderSearch(const Source& source, const ProgramOptions& options)
    : source_(source), roots_{{FileLocation::Kind::memory, ""}} {
  for (const auto& [path, text] : options.headers) {
    headers_[path_of(replace_all(path, "\\", "/")).lexically_normal()] = text;
  }
  for (const EmbeddedFile& file : source.folder()) {
    folder_.try_emplace(file.path, &file);
  }
  for (const std::filesystem::path& directory : options.include_dirs) {
    if (directory.is_absolute()) {
      roots_.push_back({FileLocation::Kind::disk, directory});
    } else if (source.kind() == Source::Kind::embedded) {
      roots_.push_back({FileLocation::Kind::memory, directory});
    }
  }
}

FileLocation HeaderSearch::source() const {
  if (source_.kind() == Source::Kind::text) {
    return {FileLocation::Kind::text, source_.path()};
  }
  return {source_.kind() == Source::Kind::file ? FileLocation::Kind::disk : FileLocation::Kind::memory,
          source_.path()};
}

std::optional<FileLocation> HeaderSearch::find(const HeaderName& name, const FileLocation& includer,
                                               bool is_next) {
  const std::string path = replace_all(name.path, "\\", "/");
  if (includer.kind == FileLocation::Kind::standard && name.quoted) {
    return FileLocation{FileLocation::Kind::standard, path};
  }
  if (path_of(path).is_absolute()) {
    return try_in({FileLocation::Kind::disk, ""}, path);
  }

  if (name.quoted && !is_next) {
    const auto kind =
        includer.kind == FileLocation::Kind::disk ? FileLocation::Kind::disk : FileLocation::Kind::memory;
    if (auto sibling = try_in({kind, includer.path.parent_path()}, path)) {
      return sibling;
    }
  }
  for (std::size_t i = is_next ? includer.next_root : 0; i < roots_.size(); ++i) {
    if (auto found = try_root(roots_[i], path)) {
      found->next_root = i + 1;
      return found;
    }
  }

  const auto file = includer.kind == FileLocation::Kind::standard ? std::nullopt : standard_file_for(path);
  return file ? std::optional(FileLocation{FileLocation::Kind::standard, *file}) : std::nullopt;
}

Code HeaderSearch::read(const FileLocation& file, bool has_trigraphs) {
  const std::string bytes = read_bytes(file, max_file_bytes);
  if (bytes.size() > max_file_bytes) {
    fail(ErrorCode::invalid_source, "{} is larger than the limit of 64 MiB", text_of(file.path));
  }

  // NVRTC would silently ignore all that follows a null.
  std::string text = decode_text(bytes);
  if (std::ranges::any_of(text, [](char c) { return static_cast<unsigned char>(c) < '\a'; })) {
    fail(ErrorCode::invalid_source, "{} is a binary file, not text in UTF-8 or UTF-16", text_of(file.path));
  }

  // NVRTC can crash on a file that ends within a comment, and takes the byte of Latin-1's ÿ for a file's end.
  Code code(replace_all(std::move(text), "\xFF", "\\377"), has_trigraphs);
  if (code.ends_within_comment()) {
    fail(ErrorCode::invalid_source, "{} ends within a comment", text_of(file.path));
  }
  return code;
}

std::string HeaderSearch::read_image(cuda::LinkInput kind) {
  std::string bytes = read_bytes(source(), platform::default_size_limit);
  if (bytes.empty()) {
    fail(ErrorCode::invalid_source, "{} is empty", text_of(source_.path()));
  }
  return kind == cuda::LinkInput::ptx ? decode_text(bytes) : std::move(bytes);
}

std::optional<FileLocation> HeaderSearch::try_root(const FileLocation& root, const std::string& name) {
  auto found = try_in(root, name);
  if (found && found->kind == FileLocation::Kind::disk && is_toolkit_header(name) &&
      is_toolkit_directory(root.path)) {
    return std::nullopt;
  }

  // These two headers of a project's own CCCL need kiln's in their place, as the toolkit's do.
  if (found &&
      (name == "cuda/std/cstdint" || (name == "cub/cub.cuh" && try_in(root, "cub/block/block_reduce.cuh")))) {
    return FileLocation{FileLocation::Kind::standard, standard_file_for(name).value_or("")};
  }
  return found;
}

std::optional<FileLocation> HeaderSearch::try_in(const FileLocation& directory, const std::string& name) {
  const std::filesystem::path path = directory.path / path_of(name);
  if (directory.kind == FileLocation::Kind::memory) {
    const FileLocation place{FileLocation::Kind::memory, path.lexically_normal()};
    return in_memory(place.path) ? std::optional(place) : std::nullopt;
  }

  if (stamp(path)) {
    return FileLocation{FileLocation::Kind::disk, path};
  }

  // Skipping a folder that cannot be read could silently pick another header of the same name.
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(path, error);
  const bool is_no_name = error == std::errc::invalid_argument || error == std::errc::filename_too_long;
  const bool is_file = !error && !std::filesystem::is_directory(status);
  has_failed_ = has_failed_ || is_file || !std::filesystem::status_known(status);
  if (!std::filesystem::status_known(status) && !is_no_name) {
    fail(ErrorCode::invalid_source, "cannot look for {}: {}", text_of(path), error.message());
  }
  return is_file ? std::optional(FileLocation{FileLocation::Kind::disk, path}) : std::nullopt;
}

/// Returns whether a path has a regular file, and notes what it has.
bool HeaderSearch::stamp(const std::filesystem::path& path) {
  const auto [entry, is_new] = stamps_.try_emplace(path.native());
  if (is_new) {
    entry->second = platform::stamp_file(path);
  }
  return entry->second.has_value();
}

/// Says whether an include directory is a toolkit's, as in many builds for nvcc. The headers that belong to
/// the NVRTC in use serve in its place.
bool HeaderSearch::is_toolkit_directory(const std::filesystem::path& directory) {
  return stamp(directory / "cuda_runtime.h") ||
         (directory.filename() == "cccl" && stamp(directory / "../cuda_runtime.h"));
}

std::optional<std::string_view> HeaderSearch::in_memory(const std::filesystem::path& path) {
  const auto embedded = folder_.find(portable_text_of(path));
  if (embedded != folder_.end()) {
    embedded_.insert(embedded->second);
  }
  if (const auto header = headers_.find(path); header != headers_.end()) {
    return header->second;
  }
  return embedded != folder_.end() ? std::optional(embedded->second->text) : std::nullopt;
}

std::string HeaderSearch::read_bytes(const FileLocation& file, std::size_t limit) {
  if (file.kind == FileLocation::Kind::standard) {
    return standard_text(portable_text_of(file.path));
  }
  if (file.kind != FileLocation::Kind::disk) {
    const auto text = file.kind == FileLocation::Kind::text
                          ? std::optional<std::string_view>(source_.contents())
                          : in_memory(file.path);
    if (!text) {
      fail(ErrorCode::invalid_source, "the embedded folder has no file {}", text_of(file.path));
    }
    return std::string(*text);
  }

  std::error_code error;
  std::string bytes = platform::read_file(file.path, error, limit);
  has_failed_ = has_failed_ || error;
  if (error) {
    fail(ErrorCode::invalid_source, "cannot read {}: {}", text_of(file.path),
         error == std::errc::file_too_large ? formatted("it is larger than the limit of {} MiB", limit >> 20U)
                                            : error.message());
  }
  return bytes;
}

}  // namespace kiln::compile
