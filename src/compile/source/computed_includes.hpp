#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "compile/source/include_graph.hpp"
#include "compile/syntax/macros.hpp"

namespace kiln::compile {

/// Follows each `#include MACRO` to every header that it could mean.
///
/// Such a header may define more macros, which may name more headers. A site is expanded again only when a
/// macro that it read gains a definition, so a chain of such headers is not scanned once for each level.
class ComputedIncludes {
 public:
  /// `options` must come from `user_options`.
  ComputedIncludes(IncludeGraph& graph, const std::vector<std::string>& options)
      : graph_(graph), options_(options) {}

  [[nodiscard]] bool empty() const { return groups_.empty(); }

  /// Adds the headers that the site may name, by the macros that are known so far.
  void add(IncludeGraph::File& file, const IncludeSite& site);

  /// Learns the macros of the options and of all files so far, and adds the headers that they lead to.
  /// Returns false if there was no new file to learn from.
  bool learn_macros();

  /// Returns what an operand may expand to, by the macros that were learnt.
  Expansions expand(std::string_view operand);

  /// Rewrites each site, so that the compiler's own expansion of it names a forwarding header for the right
  /// file.
  void rewrite();

  /// Returns the macros whose definitions were looked for.
  [[nodiscard]] const std::set<std::string>& macros_read() const { return macros_read_; }

 private:
  /// The sites of one file that have the same keyword and operand.
  struct Group {
    IncludeGraph::File* file;
    const IncludeSite* site;
    std::map<HeaderName, std::string> directives = {};  ///< by each name that they may expand to
    int expansions = 0;
    std::size_t forwarding_group = 0;  ///< the last that was made for them, or 0
  };

  struct Use {
    std::size_t group;
    const IncludeSite* site;
  };

  void follow(std::size_t index);
  void define(std::string_view text, std::set<std::size_t>& affected);

  IncludeGraph& graph_;
  const std::vector<std::string>& options_;
  Macros macros_;
  std::size_t files_learnt_ = 0;
  std::set<std::string> macros_read_;

  std::vector<Use> uses_;
  std::vector<Group> groups_;
  std::map<std::pair<const IncludeGraph::File*, std::string_view>, std::size_t> indices_;
  std::map<std::string, std::set<std::size_t>, std::less<>> readers_;  // the groups that read each macro
};

}  // namespace kiln::compile
