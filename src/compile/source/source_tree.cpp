#include "compile/source/source_tree.hpp"

#include <algorithm>
#include <climits>
#include <utility>

#include "core/format.hpp"
#include "core/text.hpp"
#include "platform/paths.hpp"

namespace kiln::compile {
namespace {

namespace fs = std::filesystem;

/// Resolves any links among its directories, so that a file has one key however it was reached.
std::string real_origin(const fs::path& origin) {
  std::error_code error;
  const fs::path directory = origin.is_absolute() ? fs::canonical(origin.parent_path(), error) : fs::path();
  return portable_text_of(directory.empty() ? origin : directory / origin.filename());
}

/// Returns the C++ string literal that holds `text`.
std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    if (static_cast<unsigned char>(c) < ' ' || c == '\x7f' || c == '\xff') {
      literal += formatted("\\{:03o}", static_cast<unsigned char>(c));
    } else {
      const bool would_start_trigraph = c == '?' && literal.back() == '?';
      literal.append(c == '"' || c == '\\' || would_start_trigraph ? "\\" : "").push_back(c);
    }
  }
  return literal + '"';
}

}  // namespace

bool SourceFile::is_standard() const {
  return name.starts_with(standard_root);
}

std::string SourceFile::short_name() const {
  std::string shown = name.substr(tree_root.size());
  if (contains(shown, "%")) {
    for (int byte = '~' + 1; byte <= UCHAR_MAX; ++byte) {
      const std::string letter(1, static_cast<char>(byte));
      shown = replace_all(std::move(shown), ascii_file_name(letter), letter);
    }
  }
  return shown;
}

std::string SourceTree::with_origins(std::string_view log) const {
  std::map<std::string_view, std::string_view> origins;
  std::size_t longest = 0;
  for (const SourceFile& file : files) {
    origins.emplace(file.name, file.origin);
    longest = std::max(longest, file.name.size());
  }

  std::string shown;
  for (std::size_t at = log.find(tree_root); at != npos; at = log.find(tree_root)) {
    shown += log.substr(0, at);
    log.remove_prefix(at);

    // The longest name wins, because "a.cu" is also the start of "a.cuh".
    std::string_view name = log.substr(0, longest);
    while (name.size() > tree_root.size() && !origins.contains(name)) {
      name.remove_suffix(1);
    }
    shown += origins.contains(name) ? origins[name] : name;
    log.remove_prefix(name.size());
  }
  return shown.append(log);
}

void SourceTree::show_origins() {
  for (SourceFile& file : files) {
    file.set_text(formatted("#line 1 {}\n{}", string_literal(real_origin(path_of(file.origin))), *file.text));
  }
}

std::string origin_of(const Source& source) {
  return (source.kind() == Source::Kind::file ? text_of : portable_text_of)(source.path().lexically_normal());
}

std::string ascii_file_name(std::string_view name) {
  std::string plain;
  for (const char c : name) {
    const auto byte = static_cast<unsigned char>(c);
    const bool would_start_trigraph = c == '?' && plain.ends_with('?');
    const bool is_plain = byte >= ' ' && byte <= '~' && c != '"' && c != '\\' && !would_start_trigraph;
    plain += is_plain ? std::string(1, c) : formatted("%{:02X}", byte);
  }
  return plain;
}

}  // namespace kiln::compile
