#include "ops/common/shipped.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace kiln::ops {
namespace {

void add_shipped_headers(ProgramOptions& options, std::string_view source) {
  const std::span<const EmbeddedFile> files = shipped_files();
  for (std::string_view line : split(source, "\n")) {
    if (consume(line, "#include \"")) {
      const auto file = std::ranges::find(files, line.substr(0, line.find('"')), &EmbeddedFile::path);
      if (file != files.end() && options.headers.emplace(file->path, file->text).second) {
        add_shipped_headers(options, file->text);
      }
    }
  }
}

}  // namespace

ProgramOptions options_with_shipped_headers(std::string_view source) {
  ProgramOptions options = shipped_file("").options();
  add_shipped_headers(options, source);
  return options;
}

}  // namespace kiln::ops
