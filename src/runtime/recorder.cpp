#include "runtime/recorder.hpp"

#include <utility>

#include "manifest/journals.hpp"

namespace kiln::detail {
namespace {

namespace fs = std::filesystem;

/// A file's own name stays, even if it is a link, because it is part of the key.
std::string relative_to(const fs::path& base, const fs::path& directory, const fs::path& file = {}) {
  const fs::path relative = manifest::real_file(directory).lexically_relative(base);
  return (file.empty() ? relative : relative / file).lexically_normal().generic_string();
}

void make_source_relative(manifest::ProgramEntry& entry, const fs::path& base) {
  if (!entry.text && entry.files.empty()) {
    entry.source = relative_to(base, fs::path(entry.source).parent_path(), fs::path(entry.source).filename());
  }
}

void make_paths_relative(manifest::ProgramEntry& entry, const fs::path& base) {
  make_source_relative(entry, base);
  for (manifest::ProgramEntry& linked : entry.link) {
    make_source_relative(linked, base);
  }
  if (entry.files.empty()) {
    for (std::string& directory : entry.include_dirs) {
      directory = relative_to(base, directory);
    }
  }
}

std::set<std::string> lines_of(manifest::Document document) {
  std::set<std::string> lines;
  for (const manifest::OpEntry& entry : document.ops) {
    lines.insert(write_entry(entry));
  }
  for (manifest::ProgramEntry& entry : document.programs) {
    for (const std::string& kernel : std::exchange(entry.kernels, {})) {
      entry.kernels = {kernel};
      lines.insert(write_entry(entry));
    }
  }
  return lines;
}

}  // namespace

void Recorder::record(const Purpose& purpose) {
  if (!file_) {
    return;
  }

  const std::scoped_lock lock(mutex_);
  const fs::path file = manifest::real_file(*file_);
  if (!std::exchange(has_read_, true)) {
    read_known(file);
  }

  try {
    manifest::Document addition = purpose.describe();
    for (manifest::ProgramEntry& entry : addition.programs) {
      make_paths_relative(entry, file.parent_path());
    }
    if (const std::string line = *lines_of(addition).begin(); !known_.contains(line)) {
      manifest::add_to_file(file, addition);
      known_.insert(line);
    }
  } catch (const Error& error) {
    warn(error);
  }
}

void Recorder::read_known(const fs::path& file) {
  try {
    known_ = lines_of(merged(manifest::read_journals(file)));  // they count even if the manifest is broken
    known_ = lines_of(merged(manifest::read_parts(file, manifest::IfAbsent::nothing)));
  } catch (const Error& error) {
    warn(error);
  }
}

void Recorder::warn(const Error& error) {
  if (!std::exchange(has_warned_, true)) {
    logger_.write(LogLevel::warn,
                  "KILN_RECORD cannot add to its manifest, and leaves it as it is: {}. Any {}.*.journal has "
                  "what was not added",
                  error.what(), file_.value_or("").filename().string());
  }
}

}  // namespace kiln::detail
