#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "compile/source/header_search.hpp"
#include "compile/source/source_tree.hpp"
#include "compile/syntax/code.hpp"

namespace kiln::compile {

/// The files that a source reaches, while they are being found and their includes rewritten.
///
/// A header that cannot be found or read becomes an `#error`, because its include may lie under `#if 0`.
class IncludeGraph {
 public:
  /// One file's contents.
  struct Text {
    explicit Text(Code read);

    Code code;
    std::vector<IncludeSite> sites;
    bool has_quoted_include = false;  ///< what it includes depends on the folder that it is found in
    bool has_include_next = false;    ///< what it includes depends on its include directory
    std::vector<std::size_t> files;   ///< the indices of the files with this text
  };

  /// A text at one location. A text has several files only if the location may change its meaning, as a link
  /// into another folder does.
  struct File {
    FileLocation place;
    const Text* text;
    std::string name;
    std::vector<Edit> edits = {};
  };

  IncludeGraph(const Source& source, const ProgramOptions& options, bool has_trigraphs,
               const ReadLimits& limits);

  /// The list grows while it is walked, and its files never move.
  [[nodiscard]] std::deque<File>& files() { return files_; }

  /// Adds the source, or a standard file in its place. Throws if it cannot be read.
  void add_root(const std::optional<FileLocation>& standard);

  /// Adds a file that kiln wrote, and returns its name.
  const std::string& add_generated(std::string_view name, std::string text);

  /// Adds a header, and returns the directive, without its `#`, that replaces its `#include` in `includer`.
  std::string directive_for(const HeaderName& name, const File& includer, bool is_next);

  /// Returns the expression that takes the place of a `__has_include` in `includer`.
  std::string answer_for(const HeaderName& name, const File& includer, bool is_next);

  /// Returns a number for a new group of forwarding headers.
  std::size_t new_forwarding_group() { return ++forwarding_groups_; }

  /// Adds the header that `__kiln_relay(group, operand)` names where the operand expands to `name`.
  void add_forwarding_header(std::size_t group, const HeaderName& name, std::string text);

  /// Throws once the limit on time has passed.
  void check_time() const;

  /// Applies each file's edits, and returns the tree. `prologue` goes before the source.
  SourceTree finish(const std::string& prologue) &&;

 private:
  using PathText = std::filesystem::path::string_type;  // It compares faster than a path.
  using Identity = std::pair<FileLocation::Kind, PathText>;

  const File& add(FileLocation place, std::optional<Code> read = {});
  const File& add_file(FileLocation place, Text& text);
  const std::filesystem::path& real_folder(const std::filesystem::path& folder);
  Code read_or_defer(const FileLocation& place);
  std::string unused_name(const std::filesystem::path& path);
  void use_toolkit(std::string_view header, const File& includer);
  void count_bytes(std::size_t bytes);
  static std::string edited_text(File& file);

  HeaderSearch search_;
  bool has_trigraphs_;
  ReadLimits limits_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::uint64_t bytes_ = 0;

  SourceTree tree_;
  std::deque<File> files_;
  std::map<Identity, Text> texts_;
  std::map<std::tuple<const Text*, PathText, std::size_t>, const File*> places_;
  std::map<PathText, std::filesystem::path> real_folders_;
  std::map<std::string, int> name_uses_;
  std::size_t forwarding_groups_ = 0;
};

/// This empty header is in memory, to find out whether NVRTC's `__has_include` sees such headers at all.
inline constexpr std::string_view probe_header = "kiln-probe";

/// Returns the directive, without its `#`, that makes the compiler stop with `message`.
std::string error_directive(std::string_view message);

}  // namespace kiln::compile
