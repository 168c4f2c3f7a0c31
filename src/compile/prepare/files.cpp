#include "compile/prepare/files.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <iterator>
#include <utility>

#include "compile/source/standard_headers.hpp"
#include "compile/source/tree_reader.hpp"
#include "core/format.hpp"
#include "core/text.hpp"
#include "platform/paths.hpp"

namespace kiln::compile {
namespace {

/// Returns an identifier with its UTF-8 spelled as universal character names, which alone NVRTC takes.
std::string with_universal_names(std::string_view word) {
  constexpr unsigned payload_bits = 6;
  std::string spelled;
  for (std::size_t at = 0; at < word.size();) {
    const auto lead = static_cast<unsigned char>(word[at]);
    const auto size = static_cast<std::size_t>(std::max(std::countl_one(lead), 1));
    unsigned code = lead & 0x7fU >> size;
    for (const char next : word.substr(at + 1, size - 1)) {
      code = code << payload_bits | (static_cast<unsigned char>(next) & 0x3fU);
    }
    spelled += size == 1 ? std::string(1, word[at]) : formatted("\\U{:08x}", code);
    at += size;
  }
  return spelled;
}

/// A part of CCCL is known by a header that all its others include.
struct CcclPart {
  std::string_view folder;
  std::string_view header;
  Owner owner;
};

constexpr auto cccl_parts = std::to_array<CcclPart>({
    {"/cuda/", "std/detail/__config", Owner::toolkit},
    {"/cub/", "config.cuh", Owner::toolkit},
    {"/nv/", "target", Owner::toolkit},
    {"/thrust/", "version.h", Owner::library},
});

std::string portable_origin(const SourceFile& file) {
  return '/' + replace_all(file.origin, "\\", "/");
}

}  // namespace

File::File(std::string file_name, std::string text, Owner file_owner, bool has_trigraphs)
    : name(std::move(file_name)),
      owner(file_owner),
      code(std::move(text), has_trigraphs),
      directives(find_directives(code.text())),
      branch_ends(directives.size(), directives.size()) {
  const std::string& original = code.original();
  for (std::size_t at = original.find('\n'); at != npos; at = original.find('\n', at + 1)) {
    line_breaks_.push_back(at);
  }

  std::vector<std::size_t> open;
  for (std::size_t i = 0; i < directives.size(); ++i) {
    const Directive& directive = directives[i];
    if (!open.empty() && (directive.opens_next_branch() || directive.keyword == "endif")) {
      branch_ends[open.back()] = i;
      open.pop_back();
    }
    if (directive.opens_conditional() || directive.opens_next_branch()) {
      open.push_back(i);
    }
    if (const auto number =
            directive.keyword == "line" ? parse_integer(leading_word(directive.rest)) : std::nullopt) {
      numbered_lines_[physical_line(directive.rest) + 1] = static_cast<int>(*number % 1'000'000'000);
    }
  }
}

int File::line_of(std::string_view part) const {
  const std::size_t line = physical_line(part);
  const auto next = numbered_lines_.upper_bound(line);
  const auto [start, number] =
      next == numbered_lines_.begin() ? std::pair<const std::size_t, int>(0, 1) : *std::prev(next);
  return number + static_cast<int>(line - start);
}

std::string_view File::whole(const Directive& directive) const {
  const std::string_view text = code.text();
  const std::size_t keyword = code.offset_of(directive.keyword);
  const std::size_t begin = text.find_last_of("#%", keyword - 1);
  return trim(text.substr(begin, text.find('\n', keyword) - begin));
}

std::size_t File::physical_line(std::string_view part) const {
  const std::size_t offset = code.original_offset(code.offset_of(part));
  return static_cast<std::size_t>(std::ranges::lower_bound(line_breaks_, offset) - line_breaks_.begin());
}

Files::Files(SourceTree tree, IncludePath toolkit, bool has_trigraphs,
             std::set<std::string_view> renamed_names)
    : tree_(std::move(tree)),
      toolkit_(toolkit),
      has_trigraphs_(has_trigraphs),
      renamed_names_(std::move(renamed_names)) {
  for (std::size_t i = 0; i < tree_.files.size(); ++i) {
    indices_.emplace(tree_.files[i].name, i);

    const std::string path = portable_origin(tree_.files[i]);
    for (const CcclPart& part : cccl_parts) {
      if (path.ends_with(formatted("{}{}", part.folder, part.header))) {
        cccl_folders_.emplace(path.substr(0, path.size() - part.header.size()), part.owner);
      }
    }
  }
}

/// A project's own CCCL is treated as the toolkit's is.
Owner Files::owner_of(const SourceFile& file) const {
  for (const auto& [folder, owner] : cccl_folders_) {
    if (&file != &tree_.files.front() && portable_origin(file).starts_with(folder)) {
      return owner;
    }
  }
  return file.is_standard() ? Owner::kiln : Owner::user;
}

/// NVRTC looks in memory, then beside the includer for a name in quotes, then in the include directories.
const File* Files::find(const HeaderName& name, const File* includer) {
  if (const File* const file = find_in_memory(name.path)) {
    return file;
  }

  const bool is_from_toolkit = includer != nullptr && includer->owner >= Owner::library;
  if (is_from_toolkit && name.quoted) {
    if (const File* const sibling = find_in_toolkit(std::string(folder_of(includer->name)) + name.path)) {
      return sibling;
    }
  }

  // Thrust and the libraries include standard headers that no header made for NVRTC does.
  if (is_from_toolkit && standard_file_for(name.path) && !is_library_header(name.path) &&
      name.path != "cuda.h") {
    tree_.forwarding_headers[name.path] = formatted("#include \"{}\"\n", add_standard_header(name.path));
    return find_in_memory(name.path);
  }
  return includer != nullptr && (includer->owner != Owner::user || is_toolkit_header(name.path))
             ? find_in_toolkit(name.path)
             : nullptr;
}

std::string Files::add_standard_header(std::string_view header) {
  const std::string file = standard_file_for(header).value_or(std::string(header));
  std::string name = std::string(standard_root) + file;
  if (!indices_.contains(name)) {
    SourceTree added = read_standard_tree(file);
    for (SourceFile& each : added.files) {
      add_to_tree(std::move(each));
    }
    tree_.forwarding_headers.merge(added.forwarding_headers);
    tree_.needs_toolkit = tree_.needs_toolkit || added.needs_toolkit;
  }
  return name;
}

void Files::add_generated(const std::string& name, std::string text) {
  add_to_tree({name, name, std::make_shared<const std::string>(std::move(text))});
}

void Files::add_to_tree(SourceFile file) {
  if (indices_.try_emplace(file.name, tree_.files.size()).second) {
    tree_.files.push_back(std::move(file));
  }
}

const File* Files::find_in_memory(const std::string& name) {
  if (const auto known = in_memory_.find(name); known != in_memory_.end()) {
    return &known->second;
  }

  const auto add = [&](const std::string& text, Owner owner) {
    return &in_memory_.try_emplace(name, name, text, owner, has_trigraphs_).first->second;
  };
  if (const auto index = indices_.find(name); index != indices_.end()) {
    const SourceFile& file = tree_.files[index->second];
    const Owner owner = owner_of(file);
    return owner == Owner::user ? add(respell(*file.text), owner) : add(*file.text, owner);
  }
  const auto forwarding = tree_.forwarding_headers.find(name);
  return forwarding != tree_.forwarding_headers.end() ? add(forwarding->second, Owner::kiln) : nullptr;
}

const File* Files::find_in_toolkit(const std::string& path) {
  const std::string name = portable_text_of(path_of(path).lexically_normal());
  const auto [entry, is_new] = in_toolkit_.try_emplace(name);
  if (HeaderContents contents = is_new ? read_toolkit_header(name, toolkit_) : HeaderContents();
      !contents.texts.empty()) {
    // An edited header is given to NVRTC in memory, where it is found only under the name as it is written.
    const bool is_library = name == path && (name.starts_with("thrust/") || is_library_header(name));
    entry->second.emplace(name, std::move(contents.texts.front()),
                          is_library ? Owner::library : Owner::toolkit, has_trigraphs_);
    digests_[name] = std::move(contents.digest);
  }
  return entry->second ? &*entry->second : nullptr;
}

std::string Files::respell(std::string text) const {
  const Code code(std::move(text), has_trigraphs_);

  std::vector<Edit> edits;
  for (const std::string_view word : find_words(code.text())) {
    if (is_renamed(word)) {
      edits.push_back(code.replace(word, std::string(renaming_prefix).append(word)));
    } else if (std::ranges::any_of(word, [](char c) { return static_cast<unsigned char>(c) >= 0x80; })) {
      edits.push_back(code.replace(word, with_universal_names(word)));
    }
  }
  return code.edited(std::move(edits));
}

}  // namespace kiln::compile
