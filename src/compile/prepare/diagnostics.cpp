#include "compile/prepare/diagnostics.hpp"

#include <algorithm>
#include <optional>
#include <set>
#include <vector>

#include "core/format.hpp"
#include "core/text.hpp"

namespace kiln::compile {
namespace {

/// The start of a message such as "a.cu(12): error: ...".
struct MessageHead {
  std::string_view file;
  int line;
  bool is_error;
};

std::optional<MessageHead> read_head(std::string_view line) {
  const std::size_t error = std::min(line.find("): error"), line.find("): catastrophic error"));
  const std::size_t close = std::min(error, line.find("): warning"));
  const std::size_t open = close == npos || line.starts_with(' ') ? npos : line.rfind('(', close);
  const auto number = open == npos ? std::nullopt : parse_integer(line.substr(open + 1, close - open - 1));
  return number ? std::optional(MessageHead{line.substr(0, open), static_cast<int>(*number), close == error})
                : std::nullopt;
}

/// Returns the line that the compiler numbers `wanted`, or "".
std::string_view find_line(std::string_view text, int wanted) {
  std::string_view found;
  long long number = 1;
  for (std::size_t at = 0; at < text.size() && number <= wanted + 100;) {
    std::string_view line = text.substr(at, text.find('\n', at) - at);
    at += line.size() + 1;
    found = number == wanted ? line : found;
    number = consume(line, "#line ") ? parse_integer(leading_word(line)).value_or(number + 1) : number + 1;
  }
  return found;
}

/// Undoes the rewrite of an include whose header was not found.
std::string as_written(std::string_view line) {
  std::string_view rest = trim(line);
  if (!consume(rest, "#error cannot find \"")) {
    return std::string(line);
  }
  const std::string_view name = rest.substr(0, rest.find('"'));
  return contains(rest, "beside") ? formatted("#include \"{}\"", name) : formatted("#include <{}>", name);
}

/// Returns the line that a message is about as the user wrote it, or "" if it is not the user's.
std::string users_line(const SourceTree& original, const MessageHead& head) {
  const auto file = std::ranges::find_if(
      original.files, [&](const SourceFile& it) { return it.name == head.file || it.origin == head.file; });
  return file != original.files.end() && !file->is_standard() ? as_written(find_line(*file->text, head.line))
                                                              : "";
}

}  // namespace

Diagnostics::Diagnostics(const TranslationUnit& unit, std::map<std::string, std::string> reasons)
    : reasons_(std::move(reasons)) {
  for (const Inclusion& it : unit.inclusions) {
    // A file that is read again within itself must not become its own includer.
    if (const File* const parent = it.parent == npos ? nullptr : unit.inclusions[it.parent].file;
        !includers_.contains(it.file->name)) {
      includers_[it.file->name] = parent == nullptr
                                      ? std::pair("", 0)
                                      : std::pair(parent->name.c_str(), parent->line_of(it.directive));
    }
  }
}

std::string Diagnostics::restore(std::string_view log, const SourceTree& original) const {
  const std::string plain = with_original_names(std::string(log));
  const std::vector<std::string_view> lines = split(plain, "\n");

  std::string restored;
  std::optional<MessageHead> head;
  std::string_view last_file;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const std::optional<MessageHead> next = read_head(lines[i]);
    head = next ? next : head;
    if (next && next->is_error && std::exchange(last_file, next->file) != next->file) {
      restored += chain_to(next->file);
    }

    // NVRTC quotes a line, and puts a caret under it.
    const bool is_quote = i + 1 < lines.size() && trim(lines[i + 1]) == "^";
    const std::string own = is_quote && head ? users_line(original, *head) : "";
    if (trim(own).empty() || trim(own) == trim(lines[i])) {
      restored.append(lines[i]).append("\n");
    } else {
      restored += formatted("  {}\n", own);
      ++i;
    }
  }
  return original.with_origins(restored);
}

std::string Diagnostics::chain_to(std::string_view file) const {
  // NVRTC names a header of the toolkit by its whole path.
  auto link = includers_.find(file);
  for (std::size_t slash = file.find('/'); link == includers_.end() && slash != npos;
       slash = file.find('/', slash + 1)) {
    link = includers_.find(file.substr(slash + 1));
  }

  std::string chain;
  for (; link != includers_.end() && !link->second.first.empty();
       link = includers_.find(link->second.first)) {
    const auto& [includer, line] = link->second;
    const bool is_kilns = includer.starts_with(standard_root) || is_digit(includer.front());
    chain += is_kilns ? ""
                      : formatted("{} from {}({})\n", chain.empty() ? "In file included" : "                ",
                                  includer, line);
  }
  return chain;
}

std::string Diagnostics::explain(std::string_view log) const {
  std::set<std::string> words;
  bool quotes_use = false;
  for (const std::string_view line : split(log, "\n")) {
    // An error about an incomplete class may not name it, but is followed by the line that does.
    if (std::exchange(quotes_use, read_head(line) && contains(line, "incomplete"))) {
      for (const std::string_view word : find_words(line)) {
        words.emplace(word);
      }
    }

    // The linker names the function that a stub calls, or a constructor, by its mangled name.
    const std::string_view symbol = contains(line, "Unresolved extern") ? split(line, "'").back() : "";
    for (std::size_t at = symbol.find_first_of("123456789"); at != npos;
         at = symbol.find_first_of("123456789", at)) {
      const std::size_t end = std::min(symbol.find_first_not_of("0123456789", at), symbol.size());
      const auto size = static_cast<std::size_t>(parse_integer(symbol.substr(at, end - at)).value_or(0));
      words.insert(replace_all(std::string(symbol.substr(end, size)), "__kiln_host_function_", ""));
      at = end + size;
    }
    for (const std::string_view word : split(read_head(line) ? line.substr(line.find("): ")) : "", "\" :<")) {
      if (contains(line, std::string(word) + '"')) {
        words.insert(replace_all(std::string(word), "__kiln_host_code_", ""));
      }
    }
  }

  std::string text;
  for (const std::string& word : words) {
    const auto reason = reasons_.find(word);
    text += reason != reasons_.end() ? '\n' + reason->second : "";
  }
  return with_original_names(std::move(text));
}

}  // namespace kiln::compile
