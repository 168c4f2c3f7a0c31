#include "runtime/recorder.hpp"

#include <utility>

#include "manifest/journals.hpp"
#include "platform/paths.hpp"

namespace kiln::detail {
namespace {

namespace fs = std::filesystem;

/// A file's own name stays, even if it is a link, because it is part of the key.
std::string relative_to(const fs::path& base, const fs::path& directory, const fs::path& file = {}) {
  // What lies on another drive stays absolute.
  const fs::path relative = manifest::real_file(directory).lexically_proximate(base);
  return portable_text_of((file.empty() ? relative : relative / file).lexically_normal());
}

void make_source_relative(manifest::ProgramEntry& entry, const fs::path& base) {
  if (!entry.text && entry.files.empty()) {
    const fs::path source = path_of(entry.source);
    entry.source = relative_to(base, source.parent_path(), source.filename());
  }
}

void make_paths_relative(manifest::ProgramEntry& entry, const fs::path& base) {
  make_source_relative(entry, base);
  for (manifest::ProgramEntry& linked : entry.link) {
    make_source_relative(linked, base);
  }
  if (entry.files.empty()) {
    for (std::string& directory : entry.include_dirs) {
      directory = relative_to(base, path_of(directory));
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
                  error.what(), text_of(file_.value_or("").filename()));
  }
}

}  // namespace kiln::detail
