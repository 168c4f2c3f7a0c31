#include "compile/source/include_graph.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "compile/source/standard_headers.hpp"
#include "core/fail.hpp"
#include "core/size.hpp"
#include "core/text.hpp"
#include "platform/files.hpp"
#include "platform/paths.hpp"

namespace kiln::compile {
namespace {

namespace fs = std::filesystem;

/// These macros name a forwarding header by its group's number and an expanded operand, as in `<7 "a.h">`. A
/// name in angle brackets leaves the last bracket over, so the warning for that is turned off.
constexpr std::string_view forwarding_macros = R"(#define __kiln_relay(site, ...) <site __VA_ARGS__>
#define __kiln_unclosed_relay(site, ...) <site __VA_ARGS__
#pragma nv_diag_suppress 14
#line 1
)";

/// The toolkit's cooperative groups include these headers of CCCL.
constexpr std::array<std::string_view, 3> cccl_of_cooperative_groups = {"cuda/atomic", "cuda/std/functional",
                                                                        "cuda/std/type_traits"};

}  // namespace

IncludeGraph::Text::Text(Code read) : code(std::move(read)), sites(find_includes(code.text())) {
  has_include_next = std::ranges::any_of(sites, &IncludeSite::is_next);
  has_quoted_include =
      std::ranges::any_of(sites, [](const IncludeSite& it) { return !it.operand.starts_with('<'); }) ||
      std::ranges::any_of(find_directives(code.text()), [](const Directive& it) {
        return it.has_expression() && contains(it.rest, "\"");  // A macro may hand the name to __has_include.
      });
}

IncludeGraph::IncludeGraph(const Source& source, const ProgramOptions& options, bool has_trigraphs,
                           const ReadLimits& limits)
    : search_(source, options), has_trigraphs_(has_trigraphs), limits_(limits) {}

void IncludeGraph::add_root(const std::optional<FileLocation>& standard) {
  FileLocation place = standard.value_or(search_.source());
  Code code = search_.read(place, has_trigraphs_);
  if (!standard && trim(code.original()).empty()) {
    fail(ErrorCode::invalid_source, "{} is empty", text_of(place.path));
  }

  // Resolving links takes a system call for each folder, and matters only where a file can be reached twice.
  if (contains(code.text(), "include") || contains(text_of(place.path), "..")) {
    add(std::move(place), std::move(code));
  } else {
    Text& text = texts_.try_emplace({place.kind, place.path.native()}, std::move(code)).first->second;
    add_file(std::move(place), text);
  }
}

const std::string& IncludeGraph::add_generated(std::string_view name, std::string text) {
  Text& made = texts_.try_emplace({FileLocation::Kind::text, {}}, Code(std::move(text))).first->second;
  return add_file({FileLocation::Kind::text, name}, made).name;
}

std::string IncludeGraph::directive_for(const HeaderName& name, const File& includer, bool is_next) {
  check_time();
  std::optional<FileLocation> header;
  try {
    header = search_.find(name, includer.place, is_next);
  } catch (const Error& error) {
    return error_directive(error.what());
  }

  if (header) {
    return formatted("include \"{}\"", add(std::move(*header)).name);
  }
  if (is_toolkit_header(name.path)) {
    use_toolkit(usual_name_of(name.path), includer);
    return formatted("include <{}>", usual_name_of(name.path));
  }
  return error_directive(formatted("cannot find \"{}\" {}in an include directory", name.path,
                                   name.quoted ? "beside this file or " : ""));
}

std::string IncludeGraph::answer_for(const HeaderName& name, const File& includer, bool is_next) {
  check_time();
  try {
    if (const auto found = search_.find(name, includer.place, is_next)) {
      const bool is_stand_in = found->kind == FileLocation::Kind::standard;
      if (!is_stand_in || !is_library_header(name.path)) {
        return is_stand_in && is_absent_under_nvcc(name.path) ? "0" : "1";
      }
    }
  } catch (const Error&) {
    return "(a folder that may hold this header cannot be read)";
  }

  if (!is_toolkit_header(name.path)) {
    return "0";
  }
  use_toolkit({}, includer);
  return formatted("__has_include(<{}>)", name.path);
}

void IncludeGraph::add_forwarding_header(std::size_t group, const HeaderName& name, std::string text) {
  count_bytes(name.path.size() + text.size());
  if (text.empty()) {
    tree_.forwarding_headers.try_emplace(std::string(probe_header));
  }
  tree_.forwarding_headers[name.quoted ? formatted("{} \"{}\"", group, name.path)
                                       : formatted("{} <{}", group, name.path)] = std::move(text);
}

void IncludeGraph::check_time() const {
  if (limits_.time && std::chrono::steady_clock::now() - start_ > *limits_.time) {
    fail(ErrorCode::compile_aborted,
         "reading {} and its headers timed out: it was stopped at its time limit of {} s",
         text_of(search_.source().path), limits_.time->count());
  }
}

SourceTree IncludeGraph::finish(const std::string& prologue) && {
  for (File& file : files_) {
    std::string text = edited_text(file);
    if (tree_.files.empty()) {
      text.insert(0, std::string(forwarding_groups_ > 0 ? forwarding_macros : "") + prologue);
    }

    const auto spell = file.place.kind == FileLocation::Kind::disk ? text_of : portable_text_of;
    std::string origin = file.place.kind == FileLocation::Kind::standard
                             ? file.name
                             : spell(file.place.path.lexically_normal());
    tree_.files.push_back(
        {file.name, std::move(origin), std::make_shared<const std::string>(std::move(text))});
  }
  tree_.embedded = search_.embedded();
  tree_.stamps = search_.stamps();
  return std::move(tree_);
}

const IncludeGraph::File& IncludeGraph::add(FileLocation place, std::optional<Code> read) {
  PathText folder;
  fs::path real = place.path;
  if (place.kind == FileLocation::Kind::disk) {
    real = real_folder(place.path.parent_path());
    folder = real.native();
    real /= place.path.filename();

    // After a link, ".." leads elsewhere than it seems to. Kept, it would lengthen the path at every level.
    if (const fs::path plain = place.path.lexically_normal(); plain.native() != place.path.native()) {
      place.path = real_folder(plain.parent_path()).native() == folder ? plain : real;
    }
    if (const auto status = platform::stat_file(real); status && status->is_link) {
      std::error_code error;
      const fs::path target = fs::canonical(real, error);
      real = error ? real : target;
    }
  }

  const Identity identity(
      place.kind, place.kind == FileLocation::Kind::disk ? real.native() : real.make_preferred().native());
  auto known = texts_.find(identity);
  if (known == texts_.end()) {
    known = texts_.try_emplace(identity, read ? std::move(*read) : read_or_defer(place)).first;
  }

  Text& text = known->second;
  const File*& file = places_[{&text, text.has_quoted_include ? folder : PathText(),
                               text.has_include_next ? place.next_root : 0}];
  if (file == nullptr) {
    file = &add_file(std::move(place), text);
  }
  return *file;
}

const IncludeGraph::File& IncludeGraph::add_file(FileLocation place, Text& text) {
  // The text is held as it was read, as code, and as it is handed on.
  count_bytes(3 * text.code.original().size());

  std::string name = place.kind == FileLocation::Kind::standard
                         ? formatted("{}{}", standard_root, portable_text_of(place.path))
                         : unused_name(place.path);
  text.files.push_back(files_.size());
  files_.push_back({std::move(place), &text, std::move(name)});
  return files_.back();
}

const fs::path& IncludeGraph::real_folder(const fs::path& folder) {
  const auto [entry, is_new] = real_folders_.try_emplace(folder.native());
  if (is_new) {
    std::error_code error;
    const fs::path canonical = fs::canonical(folder, error);
    entry->second = error ? folder : canonical;
  }
  return entry->second;
}

/// Reads a header. One that cannot be read becomes an `#error`.
Code IncludeGraph::read_or_defer(const FileLocation& place) try {
  return search_.read(place, has_trigraphs_);
} catch (const Error& error) {
  // The message must not have the file's folder, because it goes into the key.
  const std::string message =
      replace_all(error.what(), printable(text_of(place.path)), text_of(place.path.filename()));
  return Code('#' + error_directive(message));
}

std::string IncludeGraph::unused_name(const fs::path& path) {
  const std::string base = ascii_file_name(text_of(path.filename()));
  const int uses = ++name_uses_[base];
  return uses == 1 ? formatted("{}{}", tree_root, base) : formatted("{}{}/{}", tree_root, uses, base);
}

/// Notes that the toolkit is needed, and adds the headers that its `header` must get from kiln or the
/// project.
void IncludeGraph::use_toolkit(std::string_view header, const File& includer) {
  if (!std::exchange(tree_.needs_toolkit, true)) {
    tree_.forwarding_headers.merge(forwarding_headers_for_toolkit(
        [&](const std::string& file) { return add({FileLocation::Kind::standard, file}).name; }));
  }

  // A project's own CCCL must not be mixed with the toolkit's.
  if (header.starts_with("cooperative_groups")) {
    for (const std::string_view part : cccl_of_cooperative_groups) {
      if (const auto own = search_.find({std::string(part), false}, includer.place, false)) {
        tree_.forwarding_headers[std::string(part)] = formatted("#include \"{}\"\n", add(*own).name);
      }
    }
  }
}

void IncludeGraph::count_bytes(std::size_t bytes) {
  bytes_ += bytes;
  if (limits_.memory > 0 && bytes_ > limits_.memory) {
    fail(ErrorCode::compile_aborted, "reading {} and its headers takes more than its limit of {} on memory",
         text_of(search_.source().path), size_text(limits_.memory));
  }
}

std::string IncludeGraph::edited_text(File& file) {
  const Code& code = file.text->code;
  if (file.text->files.size() == 1) {
    return code.edited(std::move(file.edits));
  }

  // To the compiler, each place of a file is another file. So they share a guard in place of `#pragma once`.
  const std::string guard = formatted("__kiln_once_{}", file.text->files.front());
  for (const Directive& directive : find_directives(code.text())) {
    if (directive.is_pragma_once()) {
      file.edits.push_back(code.replace(directive.keyword, "define"));
      file.edits.push_back(code.replace(directive.rest, guard));
    }
  }
  return formatted("#ifndef {}\n#line 1\n{}\n\n#endif\n", guard, code.edited(std::move(file.edits)));
}

std::string error_directive(std::string_view message) {
  // Nothing in the message may end the line, join it to the next, or open a comment or a raw string.
  std::string text = printable_line(message);
  text = replace_all(replace_all(replace_all(std::move(text), "/*", "/ *"), "R\"", "R \""), "?/", "? /");
  return formatted("error {}{}", text, text.ends_with('\\') ? "." : "");
}

}  // namespace kiln::compile
