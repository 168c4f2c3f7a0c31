// Makes NVRTC's log for a prepared source speak of the source as the user wrote it.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "compile/prepare/preprocessor.hpp"
#include "compile/source/source_tree.hpp"

namespace kiln::compile {

class Diagnostics {
 public:
  /// `reasons` says for some names why they were hidden.
  Diagnostics(const TranslationUnit& unit, std::map<std::string, std::string> reasons);

  /// Returns the log with the lines of the `original` tree in place of the edited ones, with the includes
  /// that led to each file that has an error, and with the user's names for the files.
  [[nodiscard]] std::string restore(std::string_view log, const SourceTree& original) const;

  /// Returns a line, after a line break, for each name that the log misses because it was hidden.
  [[nodiscard]] std::string explain(std::string_view log) const;

 private:
  [[nodiscard]] std::string chain_to(std::string_view file) const;

  // This has the first file that included each file, and the line.
  std::map<std::string, std::pair<std::string, int>, std::less<>> includers_;
  std::map<std::string, std::string> reasons_;
};

}  // namespace kiln::compile
