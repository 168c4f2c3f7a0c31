// The files of one compile, found as NVRTC will find them.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "compile/source/source_tree.hpp"
#include "compile/syntax/code.hpp"
#include "compile/syntax/directives.hpp"
#include "compile/syntax/renamed_names.hpp"
#include "compile/toolkit/snapshot.hpp"
#include "core/text.hpp"

namespace kiln::compile {

/// Says whose a file is, which decides what may be hidden in it.
enum class Owner {
  user,     ///< its device code is kept, and so is every declaration that device code needs
  kiln,     ///< a standard header, of which only the declarations that are used are kept
  library,  ///< a header of the toolkit that has host code, such as Thrust's. It is treated as kiln's are
  toolkit,  ///< a header that is made for NVRTC, which reads it as it is
};

class File {
 public:
  File(std::string file_name, std::string text, Owner file_owner, bool has_trigraphs);
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  /// Returns the line that the compiler reports for a part of `code.text()`.
  [[nodiscard]] int line_of(std::string_view part) const;

  /// Returns a directive from its `#` to the end of its last token.
  [[nodiscard]] std::string_view whole(const Directive& directive) const;

  std::string name;  ///< as the tree has it, or below the toolkit's include directories
  Owner owner;
  Code code;
  std::vector<Directive> directives;

  /// For a directive that opens a branch, this has the index of the one that ends the branch.
  std::vector<std::size_t> branch_ends;

 private:
  [[nodiscard]] std::size_t physical_line(std::string_view part) const;

  std::vector<std::size_t> line_breaks_;       // offsets into the original text
  std::map<std::size_t, int> numbered_lines_;  // the physical lines that follow a `#line`, with their numbers
};

/// Reads each file when it is first included. kiln's standard headers join the tree as they are needed.
class Files {
 public:
  /// Each of the `renamed_names` gets the prefix `renaming_prefix` in the user's files.
  Files(SourceTree tree, IncludePath toolkit, bool has_trigraphs, std::set<std::string_view> renamed_names);

  /// Returns the file that an include names, or null.
  const File* find(const HeaderName& name, const File* includer);

  /// Answers a `__has_include` of a name in angle brackets, the only kind that a tree leaves to NVRTC.
  bool has(const HeaderName& name) {
    return find_in_memory(name.path) != nullptr || find_in_toolkit(name.path) != nullptr;
  }

  /// Puts a standard header and all that it includes into the tree, and returns its name there.
  std::string add_standard_header(std::string_view header);

  /// Puts a file that kiln wrote into the tree.
  void add_generated(const std::string& name, std::string text);

  /// Returns a text of the user's with the `renamed_names` prefixed, and with its identifiers in ASCII.
  [[nodiscard]] std::string respell(std::string text) const;

  [[nodiscard]] bool is_renamed(std::string_view word) const {
    return (word.starts_with('_') || is_listed(renamed_functions, word)) && renamed_names_.contains(word);
  }

  [[nodiscard]] const SourceTree& tree() const { return tree_; }

  /// Returns the digest that a header of the toolkit had when it was read.
  [[nodiscard]] const std::string& digest_of(const File& header) const { return digests_.at(header.name); }

 private:
  [[nodiscard]] Owner owner_of(const SourceFile& file) const;
  void add_to_tree(SourceFile file);
  const File* find_in_memory(const std::string& name);
  const File* find_in_toolkit(const std::string& path);

  SourceTree tree_;
  IncludePath toolkit_;
  bool has_trigraphs_;
  std::set<std::string_view> renamed_names_;
  std::map<std::string, std::size_t> indices_;  // of the tree's files, by name
  std::map<std::string, Owner> cccl_folders_;
  std::map<std::string, File> in_memory_;
  std::map<std::string, std::optional<File>> in_toolkit_;
  std::map<std::string, std::string> digests_;
};

}  // namespace kiln::compile
