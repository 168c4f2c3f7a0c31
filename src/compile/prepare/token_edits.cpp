#include "compile/prepare/token_edits.hpp"

#include <algorithm>
#include <utility>

#include "core/format.hpp"
#include "core/text.hpp"

namespace kiln::compile {
namespace {

/// Adds an edit of one site. It joins the last edit if both only blank a part of the same line.
void add_edit(Inclusion& inclusion, const Site& site, const std::string& text) {
  std::vector<Edit>& edits = inclusion.edits;
  const std::string_view code = inclusion.file->code.text();
  if (text.empty() && !edits.empty() && edits.back().text == " " && edits.back().end <= site.begin &&
      code.substr(edits.back().end, site.begin - edits.back().end).find_first_not_of(" \t") == npos) {
    edits.back().end = site.end;
  } else {
    edits.push_back({site.begin, site.end, text.empty() ? " " : ' ' + text + ' '});
  }
}

/// Returns for each inclusion whether it or one within it gave a token or was edited.
std::vector<bool> find_inclusions_with_code(const TranslationUnit& unit,
                                            const std::vector<Inclusion>& edited) {
  std::vector<bool> has_code(edited.size());
  for (const Site& site : unit.sites) {
    has_code[site.inclusion] = true;
  }
  for (std::size_t i = edited.size(); i-- > 0;) {
    has_code[i] = has_code[i] || !edited[i].edits.empty();
    if (has_code[i] && edited[i].parent != npos) {
      has_code[edited[i].parent] = true;
    }
  }
  return has_code;
}

}  // namespace

void TokenEdits::hide(std::size_t begin, std::size_t end) {
  constexpr std::size_t pragma_tokens = 4;
  for (std::size_t i = begin; i < end; ++i) {
    const std::string_view literal = unit_.text(i) == "_Pragma" ? unit_.text(i + 2) : "";
    if (!literal.empty() && is_lasting_pragma(literal.substr(1))) {
      i += pragma_tokens - 1;
    } else {
      is_hidden_[i] = true;
    }
  }
}

SourceTree TokenEdits::apply(const Files& files) const {
  std::vector<Inclusion> inclusions = edit_inclusions();
  const std::vector<bool> has_code = find_inclusions_with_code(unit_, inclusions);

  // A file that gives code more than once may need other edits each time, so each later inclusion is of a
  // copy.
  std::map<const File*, std::size_t> first_inclusions;
  std::map<std::size_t, std::string> copy_names;
  for (std::size_t i = 0; i < inclusions.size(); ++i) {
    const Inclusion& it = inclusions[i];
    const bool is_first = first_inclusions.try_emplace(it.file, i).second;
    if (!is_first && has_code[i] && !has_code[first_inclusions[it.file]]) {
      first_inclusions[it.file] = i;
    } else if (!is_first && has_code[i] && it.file->owner != Owner::toolkit &&
               inclusions[it.parent].file->owner != Owner::toolkit) {
      Inclusion& parent = inclusions[it.parent];
      copy_names[i] = formatted("{}<copy {}>", tree_root, i);
      parent.edits.push_back(
          parent.file->code.replace(it.directive, formatted("include \"{}\"", copy_names[i])));
    }
  }

  SourceTree tree = files.tree();
  std::map<std::string_view, std::string> texts;
  for (const auto& [file, index] : first_inclusions) {
    if (file->owner <= Owner::kiln || (file->owner == Owner::library && !inclusions[index].edits.empty())) {
      texts[file->name] = file->code.edited(std::move(inclusions[index].edits));
    }
  }
  for (SourceFile& file : tree.files) {
    if (auto edited = texts.extract(file.name)) {
      file.set_text(std::move(edited.mapped()));
    }
  }
  for (auto& [name, text] : texts) {
    tree.forwarding_headers[std::string(name)] = std::move(text);
  }

  for (const auto& [index, name] : copy_names) {
    const File& file = *inclusions[index].file;
    tree.forwarding_headers[name] = formatted("#line 1 \"{}\"\n{}", ascii_file_name(file.name),
                                              file.code.edited(std::move(inclusions[index].edits)));
  }
  return tree;
}

std::vector<Inclusion> TokenEdits::edit_inclusions() const {
  std::vector<Inclusion> inclusions = unit_.inclusions;
  auto addition = additions_.begin();
  for (std::size_t begin = 0, end = 0; begin < unit_.tokens.size(); begin = end) {
    const Site& site = unit_.sites[unit_.tokens[begin].site];
    bool is_changed = site.must_be_expanded;
    for (; end < unit_.tokens.size() && unit_.tokens[end].site == unit_.tokens[begin].site; ++end) {
      is_changed = is_changed || is_hidden_[end];
    }
    for (; addition != additions_.end() && addition->first < end; ++addition) {
      is_changed = true;
    }

    // A macro that kiln expands to nothing may be an attribute to NVRTC, and so goes with the code around it.
    const bool hides_empty_sites =
        is_hidden_[begin] &&
        ((begin > 0 && is_hidden_[begin - 1]) || (begin + 1 < is_hidden_.size() && is_hidden_[begin + 1]));
    for (std::size_t empty = begin > 0 ? unit_.tokens[begin - 1].site + 1 : 0;
         hides_empty_sites && empty < unit_.tokens[begin].site; ++empty) {
      add_edit(inclusions[unit_.sites[empty].inclusion], unit_.sites[empty], "");
    }
    if (is_changed) {
      add_edit(inclusions[site.inclusion], site, spell_site(begin, end));
    }
  }
  return inclusions;
}

std::string TokenEdits::spell_site(std::size_t begin, std::size_t end) const {
  std::string text;
  std::string_view last;
  for (std::size_t i = begin; i < end; ++i) {
    const auto addition = additions_.find(i);
    const std::string_view token = is_hidden_[i] || unit_.text(i) == pragma_token ? "" : unit_.text(i);
    if (addition != additions_.end()) {
      text += formatted(" {}{}{}", addition->second.before, token, addition->second.after);
      last = {};
    } else if (!token.empty()) {
      // Tokens that touched in a file still do, as those of ">>>" must.
      text.append(last.data() + last.size() == token.data() ? "" : " ").append(token);
      last = token;
    }
  }
  return std::string(trim(text));
}

}  // namespace kiln::compile
