#include "runtime/program_source.hpp"

#include <algorithm>
#include <utility>

#include "compile/options/flags.hpp"
#include "compile/output/kernel_names.hpp"
#include "compile/source/binary_input.hpp"
#include "compile/source/header_search.hpp"
#include "core/fail.hpp"
#include "platform/files.hpp"
#include "platform/paths.hpp"

namespace kiln::detail {
namespace {

manifest::ProgramEntry entry_of(const Source& source, const SourceSnapshot& snapshot) {
  manifest::ProgramEntry entry{.source = portable_text_of(source.path())};
  if (source.kind() == Source::Kind::text) {
    entry.text = source.contents();
  }
  if (source.kind() == Source::Kind::embedded) {
    for (const EmbeddedFile* const file : snapshot.tree().embedded) {
      entry.files.emplace(file->path, file->text);
    }
  }
  return entry;
}

}  // namespace

ProgramSource::ProgramSource(Source source, ProgramOptions options, compile::ReadLimits limits,
                             const cache::Store& store, std::shared_ptr<SnapshotCache> reader)
    : source_(std::move(source)),
      given_(std::move(options)),
      options_(compile::user_options(given_.defines, given_.flags)),
      limits_(limits),
      store_(store),
      reader_(std::move(reader)) {
  for (std::filesystem::path& directory : given_.include_dirs) {
    if (directory.empty()) {
      fail(ErrorCode::invalid_argument,
           "an include directory is empty. For the working directory, write \".\"");
    }
    if (source_.kind() != Source::Kind::embedded) {
      directory = platform::absolute_path(directory);
    }
  }
  compile::check_header_paths(given_.headers);
  if (!given_.link.empty()) {
    // The link can optimise only across sources that it has the text of.
    const auto is_binary = [](const Source& it) {
      return compile::binary_input_named(text_of(it.path())).has_value();
    };
    const bool has_binary = is_binary(source_) || std::ranges::any_of(given_.link, is_binary);
    options_ = compile::object_options(std::move(options_), given_.lto && !has_binary);
  }

  for (const std::string& name : given_.together) {
    if (std::string normal = compile::normalise_kernel_name(name); compile::needs_instantiation(normal)) {
      together_.insert(std::move(normal));
    }
  }
}

CompileInputs ProgramSource::inputs(const std::string& name) {
  std::vector<std::string> instantiations;
  if (together_.contains(name)) {
    instantiations = {together_.begin(), together_.end()};
  } else if (compile::needs_instantiation(name)) {
    instantiations = {name};
  }

  std::vector<CompileInputs> sources;
  for (const auto& snapshot : snapshots()) {
    sources.emplace_back(*snapshot, options_, std::exchange(instantiations, {}));
  }
  return sources.size() == 1 ? std::move(sources.front()) : CompileInputs(std::move(sources));
}

manifest::ProgramEntry ProgramSource::entry() {
  manifest::ProgramEntry entry = entry_of(source_, *snapshots().front());
  entry.defines = given_.defines;
  entry.flags = given_.flags;
  entry.together = {together_.begin(), together_.end()};
  entry.headers = given_.headers;
  entry.lto = given_.lto;
  for (std::size_t i = 0; i < given_.link.size(); ++i) {
    entry.link.push_back(entry_of(given_.link[i], *snapshots()[i + 1]));
  }
  for (const std::filesystem::path& directory : given_.include_dirs) {
    entry.include_dirs.push_back(portable_text_of(directory));
  }
  return entry;
}

const std::vector<std::shared_ptr<const SourceSnapshot>>& ProgramSource::snapshots() {
  return snapshots_.get([&] {
    std::vector all = {reader_->read(source_, given_, options_, limits_, &store_)};
    for (const Source& linked : given_.link) {
      all.push_back(reader_->read(linked, given_, options_, limits_, &store_));
    }
    return all;
  });
}

manifest::Document ProgramEntrySource::describe() const {
  manifest::Document document{.programs = {program_->entry()}};
  manifest::ProgramEntry& entry = document.programs.front();
  entry.kernels = kernels_;
  if (kernels_.empty()) {
    entry.together.clear();  // A manifest takes `together` only beside `kernels`.
  }
  return document;
}

}  // namespace kiln::detail
