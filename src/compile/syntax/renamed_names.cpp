#include "compile/syntax/renamed_names.hpp"

#include <utility>

#include "core/format.hpp"
#include "core/text.hpp"

namespace kiln::compile {

std::string with_original_names(std::string text) {
  if (!contains(text, renaming_prefix)) {
    return text;
  }
  for (const std::string_view start : split(renamed_functions, " ")) {
    text = replace_all(std::move(text), formatted("{}{}", renaming_prefix, start), start);
  }
  return replace_all(std::move(text), formatted("{}__", renaming_prefix), "__");
}

}  // namespace kiln::compile
