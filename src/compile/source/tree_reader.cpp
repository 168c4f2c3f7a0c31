#include "compile/source/tree_reader.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "compile/options/flags.hpp"
#include "compile/source/binary_input.hpp"
#include "compile/source/computed_includes.hpp"
#include "compile/source/has_include.hpp"
#include "compile/source/include_graph.hpp"
#include "core/format.hpp"
#include "core/text.hpp"
#include "platform/paths.hpp"

namespace kiln::compile {
namespace {

/// Returns the macros whose -D has a `__has_include`, which kiln must rewrite.
std::set<std::string_view> macros_to_rewrite(const std::vector<std::string>& options) {
  std::set<std::string_view> names;
  for (const std::string& option : options) {
    if (option.starts_with("-D") && contains(option, "__has_include")) {
      names.insert(macro_named_by(option));
    }
  }
  return names;
}

/// Returns directives that repeat what the options do to the `macros_to_rewrite`, as text that can be
/// rewritten.
std::string options_as_directives(const std::vector<std::string>& options) {
  const std::set<std::string_view> names = macros_to_rewrite(options);
  std::string text;
  for (const std::string& option : options) {
    if (names.contains(macro_named_by(option))) {
      text += formatted("#undef {}\n", macro_named_by(option));

      // The empty line is for a value that ends in a backslash.
      text += option.starts_with("-D") ? formatted("#define {}\n\n", macro_text_of(option)) : "";
    }
  }
  return text;
}

/// Finds a source's headers, and rewrites each `#include` and `__has_include` to what it found.
class TreeReader {
 public:
  TreeReader(const Source& source, const ProgramOptions& options, const ReadLimits& limits)
      : options_(user_options(options.defines, options.flags)),
        graph_(source, options, std::ranges::any_of(options_, enables_trigraphs), limits),
        computed_(graph_, options_) {}

  SourceTree read(const std::optional<FileLocation>& standard) && {
    graph_.add_root(standard);
    std::string prologue;
    if (const std::string directives = options_as_directives(options_); !directives.empty()) {
      prologue = formatted("#include \"{}\"\n#line 1\n",
                           graph_.add_generated("command line", "#pragma once\n" + directives));
    }

    // Most sources name their headers outright, and are spared reading the macros.
    visit_new_files();
    while ((has_macro_queries_ || !computed_.empty()) && computed_.learn_macros()) {
      visit_new_files();
    }
    computed_.rewrite();
    if (has_macro_queries_) {
      answer_macro_queries(graph_, computed_);
      visit_new_files();
    }

    SourceTree tree = std::move(graph_).finish(prologue);
    tree.macros_read = computed_.macros_read();
    return tree;
  }

 private:
  /// Visits each file once. A visit appends the headers that it is the first to reach.
  void visit_new_files() {
    for (; visited_ < graph_.files().size(); ++visited_) {
      IncludeGraph::File& file = graph_.files()[visited_];
      for (const IncludeSite& site : file.text->sites) {
        visit(file, site);
      }
    }
  }

  void visit(IncludeGraph::File& file, const IncludeSite& site) {
    const auto name = read_header_name(site.operand);
    if (site.is_query && !is_plain_query(site)) {
      has_macro_queries_ = true;
    } else if (!name) {
      computed_.add(file, site);
    } else {
      std::string text = site.is_query ? graph_.answer_for(*name, file, site.is_next())
                                       : graph_.directive_for(*name, file, site.is_next());
      file.edits.push_back(file.text->code.replace(site.whole, std::move(text)));
    }
  }

  std::vector<std::string> options_;
  IncludeGraph graph_;
  ComputedIncludes computed_;
  std::size_t visited_ = 0;
  bool has_macro_queries_ = false;
};

}  // namespace

SourceTree read_source_tree(const Source& source, const ProgramOptions& options, const ReadLimits& limits) {
  const std::string origin = origin_of(source);
  const std::optional<cuda::LinkInput> kind = binary_input_named(origin);
  if (!kind) {
    return TreeReader(source, options, limits).read(std::nullopt);
  }

  HeaderSearch search(source, options);
  SourceTree tree;
  tree.files.push_back({formatted("{}{}", tree_root, ascii_file_name(text_of(source.path().filename()))),
                        origin, std::make_shared<const std::string>()});
  tree.image = search.read_image(*kind);
  tree.embedded = search.embedded();
  tree.stamps = search.stamps();
  return tree;
}

SourceTree read_standard_tree(std::string_view file) {
  return TreeReader(Source::text({}), {}, {}).read(FileLocation{FileLocation::Kind::standard, file});
}

std::vector<std::string> options_that_shape_tree(const std::vector<std::string>& options,
                                                 const std::set<std::string>& macros_read) {
  const std::set<std::string_view> rewritten = macros_to_rewrite(options);
  std::vector<std::string> shaping;
  std::ranges::copy_if(options, std::back_inserter(shaping), [&](const std::string& option) {
    const std::string_view macro = macro_named_by(option);
    return enables_trigraphs(option) || rewritten.contains(macro) || macros_read.contains(std::string(macro));
  });
  return shaping;
}

}  // namespace kiln::compile
