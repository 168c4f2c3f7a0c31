#include "deploy/resolved_manifest.hpp"

#include <algorithm>

#include "compile/options/flags.hpp"
#include "compile/output/kernel_names.hpp"
#include "compile/source/header_search.hpp"
#include "core/text.hpp"
#include "platform/environment.hpp"
#include "platform/files.hpp"
#include "platform/paths.hpp"

namespace kiln::deploy {
namespace {

namespace fs = std::filesystem;

/// Kernels are counted for this GPU. It has clusters, so no other GPU has more variants.
constexpr ops::Gpu counted_gpu{9, 0};

void count_kernels(std::size_t& count, std::size_t more) {
  count += more;
  if (count > max_manifest_kernels) {
    fail(ErrorCode::invalid_manifest,
         "with this entry, the manifest expands to more than the limit of {} kernels", max_manifest_kernels);
  }
}

const ops::Operation& operation_named(const std::string& name) {
  std::vector<std::string_view> known;
  for (const ops::Operation* const operation : ops::operations()) {
    if (operation->name == name && operation->kernels == nullptr) {
      fail(ErrorCode::invalid_manifest, "the kernels of {} are listed under \"{}\"", name,
           operation->recorded_as.empty() ? "programs" : operation->recorded_as);
    }
    if (operation->name == name) {
      return *operation;
    }
    if (operation->kernels != nullptr) {
      known.push_back(operation->name);
    }
  }
  fail(ErrorCode::invalid_manifest,
       "{}\nIf a program defines this operation, that program must call kiln::ops::register_operation before "
       "it reads the manifest, and must warm it with kiln::warm.",
       manifest::unknown_word("operation", name, known));
}

const ops::FieldSpec& field_named(const ops::Operation& operation, const std::string& name) {
  std::vector<std::string_view> known;
  for (const ops::FieldSpec& field : operation.fields) {
    if (field.name == name) {
      return field;
    }
    known.push_back(field.name);
  }
  fail(ErrorCode::invalid_manifest, "{}",
       manifest::unknown_word(formatted("{} field", operation.name), name, known));
}

/// Keeps `line` at the part of the entry that is being checked, for the error message.
void add_problems(ResolvedManifest& resolved, const manifest::OpEntry& entry, int& line) {
  const ops::Operation& operation = operation_named(entry.op);
  ops::FieldLists lists;
  std::size_t combinations = 1;
  for (const manifest::OpField& given : entry.fields) {
    line = given.line;
    const ops::FieldSpec& field = field_named(operation, given.name);
    for (const std::string& value : given.values) {
      ops::parse_field(field, value);
    }
    lists[given.name] = given.values;
    combinations = std::min(combinations * given.values.size(), max_manifest_kernels + 1);
  }

  // Each combination has at least one kernel, so a huge entry is refused before it is expanded.
  line = entry.line;
  count_kernels(resolved.kernel_count, combinations);
  for (const ops::FieldValues& problem : ops::expand_problems(operation, lists)) {
    count_kernels(resolved.kernel_count,
                  std::max<std::size_t>(ops::kernels_of(operation, problem, counted_gpu).size(), 1) - 1);
    resolved.problems.push_back({&operation, problem});
  }
}

struct Folder {
  std::map<std::string, std::string> texts;
  std::vector<EmbeddedFile> files;
};

/// Resolves a path that the manifest gives.
fs::path beside_manifest(const std::string& given, const Origin& origin) {
  // A leading `~` is a home directory, unless something beside the manifest has that very name.
  fs::path written = origin.file.parent_path() / path_of(given);
  if (!origin.folder && given.starts_with('~') && !platform::stat_file(written)) {
    written = origin.file.parent_path() / platform::expand_path(given);
  }

  // On disk, ".." after a link leads elsewhere than it seems to, and then the path stays as it was written.
  const fs::path plain = written.lexically_normal();
  std::error_code absent;
  const bool is_same = origin.folder || plain == written || !fs::exists(written, absent) ||
                       fs::equivalent(plain, written, absent);
  return is_same ? plain : written;
}

Source locate_source(ResolvedManifest& resolved, const manifest::ProgramEntry& entry, const Origin& origin) {
  if (entry.text) {
    return entry.source.empty() ? Source::text(*entry.text) : Source::text(*entry.text, entry.source);
  }

  if (!entry.files.empty()) {
    const auto folder = std::make_shared<Folder>(Folder{entry.files, {}});
    for (const auto& [path, text] : folder->texts) {
      folder->files.push_back({path, text});
    }
    resolved.folders.push_back(folder);
    return Source::embedded(folder->files, entry.source);
  }

  const fs::path path = beside_manifest(entry.source, origin);
  return origin.folder ? Source::embedded(*origin.folder, portable_text_of(path)) : Source::file(path);
}

std::vector<fs::path> locate_include_dirs(const manifest::ProgramEntry& entry, const Origin& origin) {
  std::vector<fs::path> directories;
  for (const std::string& given : entry.include_dirs) {
    const fs::path directory = beside_manifest(given, origin);
    if (!entry.files.empty()) {
      directories.push_back(path_of(given));
    } else if (!origin.folder) {
      directories.push_back(platform::absolute_path(directory));
    } else if (!entry.text || directory.is_absolute()) {
      directories.push_back(directory);
    } else {
      fail(ErrorCode::invalid_manifest, R"(a "text" cannot include from '{}' of an embedded folder)",
           excerpt(given));
    }
  }
  return directories;
}

/// A mistyped architecture would silently warm nothing. One that is newer than kiln is accepted.
compile::ArchList parse_entry_arch(const std::string& text) {
  compile::ArchList arch = compile::parse_arch_list(text);
  if (arch.native) {
    fail(ErrorCode::invalid_manifest,
         R"('native' means nothing in a manifest. Name architectures, or leave "arch" out)");
  }

  const std::vector<cuda::Capability> known = compile::known_capabilities();
  std::ranges::transform(arch.targets, std::back_inserter(arch.gpus), &compile::Target::capability);
  for (const cuda::Capability gpu : arch.gpus) {
    if (gpu < known.back() && std::ranges::count(known, gpu) == 0) {
      fail(ErrorCode::invalid_manifest, "{} is not an architecture that kiln supports", gpu.text());
    }
  }
  return arch;
}

void add_program(ResolvedManifest& resolved, const manifest::ProgramEntry& entry, const Origin& origin) {
  // Each kernel's key and link take in every linked source, so it counts once for each.
  const std::size_t kernels = std::max<std::size_t>(entry.kernels.size(), 1);
  count_kernels(resolved.kernel_count,
                kernels * std::max<std::size_t>(entry.link.size(), 1) + entry.together.size());

  // These two throw now, while the entry's line is known.
  compile::user_options(entry.defines, entry.flags);
  compile::check_header_paths(entry.headers);

  ListedProgram program{locate_source(resolved, entry, origin),
                        {.defines = entry.defines,
                         .include_dirs = locate_include_dirs(entry, origin),
                         .flags = entry.flags,
                         .headers = entry.headers,
                         .lto = entry.lto}};
  for (const manifest::ProgramEntry& linked : entry.link) {
    program.options.link.push_back(locate_source(resolved, linked, origin));
  }
  std::ranges::transform(entry.together, std::back_inserter(program.options.together),
                         compile::normalise_kernel_name);
  std::ranges::transform(entry.kernels, std::back_inserter(program.kernels), compile::normalise_kernel_name);

  if (!entry.together.empty() && entry.kernels.empty()) {
    fail(ErrorCode::invalid_manifest, R"(with "together", list the "kernels" too)");
  }
  if (!entry.arch.empty()) {
    program.arch = parse_entry_arch(join(entry.arch, " "));
  }
  resolved.programs.push_back(std::move(program));
}

}  // namespace

bool ListedProgram::is_for(cuda::Capability gpu) const {
  return !arch || arch->all || std::ranges::count(arch->gpus, gpu) > 0;
}

void ResolvedManifest::add(const manifest::Document& document, const Origin& origin) {
  std::string place;
  int line = 0;
  try {
    for (std::size_t i = 0; i < document.ops.size(); ++i) {
      place = formatted("ops[{}]", i);
      line = document.ops[i].line;
      add_problems(*this, document.ops[i], line);
    }
    for (std::size_t i = 0; i < document.programs.size(); ++i) {
      place = formatted("programs[{}]", i);
      line = document.programs[i].line;
      add_program(*this, document.programs[i], origin);
    }
  } catch (const Error& error) {
    manifest::refuse(text_of(origin.file), line, "{}: {}", place, error.what());
  }
}

}  // namespace kiln::deploy
