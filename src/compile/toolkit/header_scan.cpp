#include "compile/toolkit/header_scan.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "compile/source/standard_headers.hpp"
#include "compile/syntax/code.hpp"
#include "compile/syntax/conditions.hpp"
#include "compile/syntax/macros.hpp"
#include "core/text.hpp"
#include "platform/paths.hpp"

namespace kiln::compile {
namespace {

/// CCCL wraps `__has_include` in macros of such names.
bool wraps_query(std::string_view word) {
  return word.ends_with("HAS_INCLUDE");
}

/// Walks the includes as NVRTC will, and takes both ways wherever it cannot tell which NVRTC takes.
class HeaderScan {
 public:
  HeaderScan(const SourceTree& tree, const std::vector<std::string>& options, IncludePath directories)
      : directories_(directories), is_marked_as_nvrtc_(std::ranges::count(options, "-U__CUDACC_RTC__") == 0) {
    macros_.define_options(options);
    for (const SourceFile& file : tree.files) {
      in_memory_.emplace(file.name, *file.text);
      include({file.name, false}, std::nullopt);
    }

    // The forwarding headers of computed includes start with a number, and may all be reached.
    for (const auto& [name, text] : tree.forwarding_headers) {
      in_memory_.emplace(name, text);
      if (is_digit(name.front())) {
        include({name, false}, std::nullopt);
      }
    }
  }

  std::vector<ToolkitHeader> run() && {
    while (!unscanned_.empty()) {
      for (const Unscanned& file : std::exchange(unscanned_, {})) {
        scan(file);
      }
      if (unscanned_.empty()) {
        follow_computed_includes();
      }
    }

    std::vector<ToolkitHeader> headers;
    for (auto& [name, found] : headers_) {
      // An absent header matters only if it was probed for, since including it would have failed the compile.
      if (!found.header.digest.empty() || found.header.is_probed) {
        headers.push_back(std::move(found.header));
      }
    }
    return headers;
  }

 private:
  /// A file's folder below an include directory, or nothing for a file in memory.
  using Folder = std::optional<std::string>;

  struct Found {
    ToolkitHeader header;
    std::vector<std::string> unscanned_texts;
  };

  struct Unscanned {
    std::string text;
    Folder folder;
  };

  void scan(const Unscanned& file) {
    const Code code(file.text);
    Conditions conditions([&](std::string_view term) { return evaluate_term(term); });
    for (const Directive& directive : find_directives(code.text())) {
      conditions.pass(directive);
      if (!conditions.is_skipped() || directive.has_expression()) {
        scan(directive, file.folder);
      }
    }
  }

  void scan(const Directive& directive, const Folder& folder) {
    if (directive.keyword == "define") {
      macros_.define(directive.rest);
    } else if (directive.keyword == "undef" && directive.rest == "__CUDACC_RTC__") {
      is_marked_as_nvrtc_ = false;
    }

    const bool may_query =
        contains(directive.rest, "HAS_INCLUDE") || contains(directive.rest, "__has_include");
    if (!may_query && !directive.keyword.starts_with("include")) {
      return;
    }
    for (const IncludeSite& site : find_includes(directive, wraps_query)) {
      const auto name = read_header_name(site.operand);
      if (name && site.is_query) {
        probe(*name, folder);
      } else if (name) {
        include(*name, folder);
      } else if (!site.is_query && folder) {
        computed_.emplace(site.operand, folder);
      }
    }
  }

  void follow_computed_includes() {
    for (const auto& [operand, folder] : computed_) {
      for (const HeaderName& name : macros_.expand(operand).names) {
        include(name, folder);
      }
    }
  }

  std::optional<bool> evaluate_term(std::string_view term) {
    if (is_marked_as_nvrtc_ && (term == "defined(__CUDACC_RTC__)" || term == "defined__CUDACC_RTC__")) {
      return true;
    }

    const auto name = consume(term, "__has_include(") ? read_header_name(term) : std::nullopt;
    if (!name || name->quoted || term.size() != name->path.size() + 3 || in_memory_.contains(name->path)) {
      return std::nullopt;
    }
    return !look_up(name->path).header.digest.empty();
  }

  void probe(const HeaderName& name, const Folder& folder) {
    if (name.quoted && folder) {
      look_up(*folder + name.path).header.is_probed = true;
    }
    if (!in_memory_.contains(name.path)) {
      look_up(name.path).header.is_probed = true;
    }
  }

  /// NVRTC looks in memory, then beside the includer for a name in quotes, then in the include directories.
  void include(const HeaderName& name, const Folder& folder) {
    if (const auto own = in_memory_.find(name.path); own != in_memory_.end()) {
      // The text in memory may be an edited form of the toolkit's.
      if (name.path.starts_with("thrust/") || is_library_header(name.path)) {
        look_up(name.path);
      }
      if (!own->second.empty()) {
        unscanned_.push_back({std::string(std::exchange(own->second, {})), std::nullopt});
      }
      return;
    }

    Found* const sibling =
        name.quoted && folder && !folder->empty() ? &look_up(*folder + name.path) : nullptr;
    const bool has_sibling = sibling != nullptr && !sibling->header.digest.empty();
    if (sibling != nullptr && !has_sibling) {
      sibling->header.is_probed = true;
    }

    Found& found = has_sibling ? *sibling : look_up(name.path);
    for (std::string& text : std::exchange(found.unscanned_texts, {})) {
      unscanned_.push_back({std::move(text), std::string(folder_of(found.header.name))});
    }
  }

  Found& look_up(const std::string& path) {
    const std::string name = portable_text_of(path_of(path).lexically_normal());
    const auto [entry, is_new] = headers_.try_emplace(name);
    if (is_new) {
      HeaderContents contents = read_toolkit_header(name, directories_);
      entry->second = {{name, std::move(contents.digest)}, std::move(contents.texts)};
    }
    return entry->second;
  }

  IncludePath directories_;
  bool is_marked_as_nvrtc_;
  Macros macros_;
  std::map<std::string_view, std::string_view> in_memory_;  // a text is emptied when it is reached
  std::map<std::string, Found> headers_;
  std::vector<Unscanned> unscanned_;
  std::set<std::pair<std::string, Folder>> computed_;
};

}  // namespace

ToolkitSnapshot snapshot_toolkit(const SourceTree& tree, const std::vector<std::string>& options,
                                 IncludePath directories) {
  return {pack_headers(HeaderScan(tree, options, directories).run())};
}

}  // namespace kiln::compile
