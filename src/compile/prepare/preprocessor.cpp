#include "compile/prepare/preprocessor.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <iterator>
#include <map>
#include <unordered_map>
#include <utility>

#include "compile/prepare/compiler_macros.hpp"
#include "compile/syntax/if_expression.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace kiln::compile {
namespace {

/// Preprocessing may take so many steps, and so many more for each byte of each distinct file. A Hopper GEMM
/// of CUTLASS takes a small part of what its bytes allow.
constexpr std::size_t free_steps = 10'000'000;
constexpr std::size_t steps_per_byte = 8;
constexpr std::size_t steps_per_inclusion = 16;

/// NVRTC reports the error of an include that nests this deep.
constexpr std::size_t deepest_include = 200;

/// This is `__COUNTER__`, with the prefix that it has in the user's files.
constexpr std::string_view counter_macro = "__kiln__COUNTER__";

/// kiln expands these macros itself. NVRTC lacks the first, and the others would make a binary depend on the
/// clock.
constexpr auto fixed_macros = std::to_array<std::pair<std::string_view, std::string_view>>({
    {counter_macro, ""},
    {"__DATE__", "\"Jan  1 1970\""},
    {"__TIME__", "\"00:00:00\""},
    {"__TIMESTAMP__", "\"Thu Jan  1 00:00:00 1970\""},
});

class Preprocessor {
 public:
  explicit Preprocessor(Files& files)
      : files_(files),
        expander_([this](std::string_view name) { return look_up(name); }, free_steps,
                  {[this](std::string_view word) { return as_written(word); },
                   [this](std::string word) { return as_renamed(std::move(word)); }}) {
    macros_["__LINE__"] = &line_macro_;
    for (const auto& [name, value] : fixed_macros) {
      macros_[name] = &definitions_.emplace_back(MacroDefinition{.name = name, .body = value});
    }
  }

  void read(const File& root, TranslationUnit& unit) {
    unit_ = &unit;
    enter(root, {});
    while (const std::optional<Token> token = next_token()) {
      const auto site = static_cast<std::uint32_t>(unit.sites.size());
      unit.sites.push_back(site_of_last_token());
      const std::size_t begin = unit.tokens.size();
      if (is_word(token->text) && macros_.contains(token->text)) {
        expand(*token, site);
      } else {
        guesses_.use(token->text);
        unit.tokens.push_back({token->text, site, token->follows_space});
      }
      guesses_.end_site(begin, unit.tokens.size());
    }
    unit.guesses = guesses_.guesses();
  }

 private:
  /// A file that is being read.
  struct Frame {
    const File* file;
    std::size_t inclusion;
    std::size_t directive = 0;     ///< the index of the next one
    std::string_view code = {};    ///< what is left to read before that directive
    std::vector<bool> taken = {};  ///< for each open conditional, whether one of its branches was taken
  };

  void expand(const Token& name, std::uint32_t site) {
    must_be_expanded_ = false;
    for (Token token :
         expander_.expand({name}, [this](bool must_open) { return continue_call(must_open); })) {
      token.site = site;
      unit_->tokens.push_back(token);
    }
    unit_->sites.back().must_be_expanded = must_be_expanded_;
  }

  const MacroDefinition* look_up(std::string_view name) {
    guesses_.use(name);
    const auto known = macros_.find(name);
    if (known == macros_.end()) {
      return nullptr;
    }

    const MacroDefinition* const macro = known->second;
    const bool is_fixed = std::ranges::any_of(
        fixed_macros, [&](const auto& it) { return it.first.data() == macro->name.data(); });
    must_be_expanded_ = must_be_expanded_ || is_fixed;
    if (macro != &line_macro_ && !(is_fixed && macro->body.empty())) {
      return macro;
    }
    const int number = is_fixed ? counter_++ : frames_.back().file->line_of(last_token_);
    return &definitions_.emplace_back(
        MacroDefinition{.name = {}, .body = numbers_.emplace_back(std::to_string(number))});
  }

  /// NVRTC would quote or paste the new name of a macro, so it is given kiln's expansion instead.
  std::string_view as_written(std::string_view word) {
    std::string_view rest = word;
    const bool is_renamed = consume(rest, renaming_prefix) && files_.is_renamed(rest);
    must_be_expanded_ = must_be_expanded_ || is_renamed;
    return is_renamed ? rest : word;
  }

  std::string as_renamed(std::string word) {
    const bool is_renamed = frames_.back().file->owner == Owner::user && files_.is_renamed(word);
    must_be_expanded_ = must_be_expanded_ || is_renamed;
    return is_renamed ? word.insert(0, renaming_prefix) : word;
  }

  [[nodiscard]] Site site_of_last_token() const {
    const Frame& frame = frames_.back();
    const auto begin = static_cast<std::uint32_t>(frame.file->code.offset_of(last_token_));
    return {static_cast<std::uint32_t>(frame.inclusion), begin,
            begin + static_cast<std::uint32_t>(last_token_.size())};
  }

  /// Returns the next token of a macro's call, which cannot reach past the end of its file.
  std::optional<Token> continue_call(bool must_open) {
    const std::string_view code = frames_.back().code;
    if (const std::size_t at = code.find_first_not_of(whitespace);
        must_open && (at == npos || code[at] != '(')) {
      return std::nullopt;
    }

    is_in_call_ = true;
    const std::optional<Token> token = next_token();
    is_in_call_ = false;
    if (token) {
      unit_->sites.back().end = site_of_last_token().end;
    }
    return token;
  }

  /// Returns the next token that is not skipped, and obeys the directives on the way.
  std::optional<Token> next_token() {
    while (!frames_.empty()) {
      require_steps();
      Frame& frame = frames_.back();
      if (const std::size_t at = frame.code.find_first_not_of(whitespace); at != npos) {
        last_token_ = first_whole_token(frame.code.substr(at));
        frame.code.remove_prefix(at + last_token_.size());
        expander_.spend_on(last_token_);
        return Token{.text = last_token_, .follows_space = at > 0};
      }

      expander_.spend_on(std::exchange(frame.code, frame.code.substr(0, 0)));
      if (frame.directive < frame.file->directives.size()) {
        const Directive& directive = frame.file->directives[frame.directive];
        last_token_ = frame.file->whole(directive);
        expander_.spend_on(last_token_);
        obey(directive);
        if (directive.keyword == "pragma" && !is_lasting_pragma(directive.rest) && !is_in_call_) {
          return Token{.text = pragma_token, .follows_space = true};
        }
      } else if (is_in_call_) {
        break;
      } else {
        frames_.pop_back();
      }
    }
    return std::nullopt;
  }

  void require_steps() const {
    if (expander_.steps_left() == 0) {
      fail(ErrorCode::invalid_source,
           "{}: the macros and includes up to here nest too deep, or expand to more than {} tokens and {} "
           "for each byte of the files",
           files_.tree().with_origins(place_of(frames_.back().code)), free_steps, steps_per_byte);
    }
  }

  [[nodiscard]] std::string place_of(std::string_view part) const {
    return formatted("{}({})", frames_.back().file->name, frames_.back().file->line_of(part));
  }

  void enter(const File& file, std::string_view directive) {
    if (read_files_.insert(&file).second) {
      expander_.grant(steps_per_byte * file.code.text().size());
      guesses_.enter_file(file.name);
    }
    for (std::size_t i = 0; i < steps_per_inclusion; ++i) {
      expander_.spend_on({});
    }

    unit_->inclusions.push_back({&file, frames_.empty() ? npos : frames_.back().inclusion, directive});
    frames_.push_back({&file, unit_->inclusions.size() - 1});
    read_up_to(0);
  }

  /// Goes on with the code before the directive at `index`.
  void read_up_to(std::size_t index) {
    Frame& frame = frames_.back();
    frame.directive = index;
    frame.code = code_between(index, index);
  }

  /// Returns the text from the end of the directive before `first` to the start of the directive `last`.
  [[nodiscard]] std::string_view code_between(std::size_t first, std::size_t last) const {
    const File& file = *frames_.back().file;
    std::string_view code = file.code.text();
    code = last < file.directives.size() ? text_before(code, file.whole(file.directives[last])) : code;
    return first > 0 ? text_after(code, file.whole(file.directives[first - 1])) : code;
  }

  void obey(const Directive& directive) {
    const std::size_t index = frames_.back().directive;
    read_up_to(index + 1);

    std::vector<bool>& taken = frames_.back().taken;
    if (directive.opens_conditional() || (directive.opens_next_branch() && !taken.empty())) {
      enter_branch(directive, index);
    } else if (directive.keyword == "endif" && !taken.empty()) {
      taken.pop_back();
      guesses_.close_conditional(unit_->tokens.size());
    } else if (directive.keyword == "define") {
      const MacroDefinition& macro = definitions_.emplace_back(read_definition(directive.rest));
      definition_texts_[&macro] = directive.rest;
      guesses_.change(macro.name);
      if (macro.name != counter_macro || frames_.back().file->owner != Owner::kiln) {
        macros_[macro.name] = &macro;
      }
    } else if (directive.keyword == "undef") {
      macros_.erase(leading_word(directive.rest));
      guesses_.change(leading_word(directive.rest));
    } else if (directive.keyword == "pragma") {
      obey_pragma(directive);
    } else if (directive.keyword.starts_with("include") && !is_in_call_) {
      include(directive);
    }
  }

  void enter_branch(const Directive& directive, std::size_t index) {
    Frame& frame = frames_.back();
    if (directive.opens_conditional()) {
      frame.taken.push_back(false);
      is_unsure_ = false;
      guesses_.open_conditional();
    }
    const bool is_taken = !frame.taken.back() && holds(directive);
    if (guesses_.is_guessing()) {
      guesses_.end_condition(place_of(directive.rest), unit_->tokens.size());
    }
    if (is_taken) {
      frame.taken.back() = true;
      if (is_unsure_) {
        unsure_ends_.emplace(frame.inclusion, frame.file->branch_ends[index]);
      }
      return;
    }

    const std::size_t end = frame.file->branch_ends[index];
    const std::string_view skipped = code_between(index + 1, end);
    if (guesses_.skip_branch(skipped)) {
      expander_.spend_on(skipped);
    }
    const bool may_be_taken =
        frame.taken.back() ? unsure_ends_.contains({frame.inclusion, index}) : is_unsure_;
    if (may_be_taken && frame.file->owner == Owner::user) {
      expander_.spend_on(skipped);
      std::ranges::copy(find_words(skipped), std::inserter(unit_->unsure_words, unit_->unsure_words.end()));
      unsure_ends_.emplace(frame.inclusion, end);
    }
    frame.directive = end;
    frame.code = frame.code.substr(0, 0);
  }

  bool is_defined(std::string_view name) {
    guesses_.use(name);
    if (macros_.contains(name)) {
      return true;
    }
    miss(name);
    return false;
  }

  /// Notes that a condition takes a macro not to be defined.
  void miss(std::string_view name) {
    is_unsure_ = is_unsure_ || may_be_nvrtc_macro(name);
    guesses_.miss(name);
  }

  bool holds(const Directive& directive) {
    if (!directive.has_expression()) {
      return directive.keyword == "else" ||
             is_defined(leading_word(directive.rest)) != directive.keyword.ends_with("ndef");
    }

    const bool was_set = std::exchange(must_be_expanded_, false);
    const bool result =
        evaluate_if_expression(answer_queries(expander_.expand_condition(read_tokens(directive.rest))));
    if (std::exchange(must_be_expanded_, was_set)) {
      const Frame& frame = frames_.back();
      unit_->inclusions[frame.inclusion].edits.push_back(
          frame.file->code.replace(directive.rest, result ? " 1" : " 0"));
    }
    return result;
  }

  /// Replaces each `defined`, and each call such as `__has_include(<a.h>)`, with its answer.
  Tokens answer_queries(const Tokens& tokens) {
    Tokens answered;
    for (auto token = tokens.begin(); token != tokens.end(); ++token) {
      const std::string_view word = token->text;
      const bool is_call = is_word(word) && token + 1 != tokens.end() && token[1].text == "(" &&
                           !is_listed("and or not", word);
      if (is_call) {
        const auto close = std::ranges::find(token, tokens.end() - 1, ")", &Token::text);
        answered.push_back({answer(word, spell({std::min(token + 2, close), close})) ? "1" : "0"});
        token = close;
      } else if (word == "defined" && token + 1 != tokens.end()) {
        answered.push_back({is_defined((++token)->text) ? "1" : "0"});
      } else {
        miss(word);
        answered.push_back(*token);
      }
    }
    return answered;
  }

  bool answer(std::string_view query, const std::string& operand) {
    if (query == "defined") {
      return is_defined(operand);
    }
    if (is_has_include(query)) {
      const std::optional<HeaderName> name = read_header_name(operand);
      return name && files_.has(*name);
    }
    is_unsure_ = true;
    return query == "__is_identifier";
  }

  void obey_pragma(const Directive& directive) {
    const std::string_view word = leading_word(directive.rest);
    const std::string_view name = leading_word(directive.rest.substr(directive.rest.find('"') + 1));
    if (word == "once") {
      read_once_.insert(frames_.back().file);
    } else if (is_listed("push_macro pop_macro", word) && frames_.back().file->owner == Owner::user) {
      // NVRTC ignores these two, so other directives take their place.
      const Frame& frame = frames_.back();
      const std::string replacement = word == "push_macro" ? push_macro(name) : pop_macro(name);
      unit_->inclusions[frame.inclusion].edits.push_back(
          frame.file->code.replace(frame.file->whole(directive), replacement));
    }
  }

  const MacroDefinition* definition_of(std::string_view name) const {
    const auto known = macros_.find(name);
    return known != macros_.end() ? known->second : nullptr;
  }

  std::string push_macro(std::string_view name) {
    pushed_macros_[name].push_back(definition_of(name));
    return "";
  }

  /// Restores a macro, and returns the directive that has NVRTC do the same.
  std::string pop_macro(std::string_view name) {
    std::vector<const MacroDefinition*>& pushed = pushed_macros_[name];
    const MacroDefinition* const macro = pushed.empty() ? definition_of(name) : pushed.back();
    pushed.resize(std::max<std::size_t>(pushed.size(), 1) - 1);
    if (macro == definition_of(name)) {
      return "";
    }
    if (macro == nullptr || !definition_texts_.contains(macro)) {
      macros_.erase(name);
      return formatted("#undef {}", name);
    }

    macros_[name] = macro;
    const std::string file = formatted("{}restore{}", standard_root, restorations_++);
    expander_.spend_on(definition_texts_.at(macro));
    files_.add_generated(file, formatted("#undef {}\n#define {}\n", name, definition_texts_.at(macro)));
    return formatted("#include \"{}\"", file);
  }

  void include(const Directive& directive) {
    std::optional<HeaderName> name = read_header_name(directive.rest);
    if (!name) {
      name = read_header_name(spell(expander_.expand(read_tokens(directive.rest))));
    }

    // NVRTC reports a header that is missing.
    const File* const header = name ? files_.find(*name, frames_.back().file) : nullptr;
    if (header != nullptr && !read_once_.contains(header) && frames_.size() < deepest_include) {
      enter(*header, {std::to_address(directive.keyword.begin()), std::to_address(directive.rest.end())});
    }
  }

  Files& files_;
  TranslationUnit* unit_ = nullptr;
  Expander expander_;
  std::vector<Frame> frames_;
  std::string_view last_token_;
  bool is_in_call_ = false;
  std::set<const File*> read_files_;
  std::set<const File*> read_once_;

  // A definition outlives its `#undef`, since a call may still use it.
  std::deque<MacroDefinition> definitions_;
  std::unordered_map<std::string_view, const MacroDefinition*> macros_;
  std::map<std::string_view, std::vector<const MacroDefinition*>> pushed_macros_;
  std::unordered_map<const MacroDefinition*, std::string_view> definition_texts_;
  int restorations_ = 0;
  MacroDefinition line_macro_;
  std::deque<std::string> numbers_;
  int counter_ = 0;
  bool must_be_expanded_ = false;

  GuessTracker guesses_;
  bool is_unsure_ = false;  // NVRTC may decide the conditional in hand otherwise

  // These directives end the branches of the conditionals that NVRTC may decide otherwise.
  std::set<std::pair<std::size_t, std::size_t>> unsure_ends_;
};

}  // namespace

bool is_lasting_pragma(std::string_view text) {
  const std::string_view word = leading_word(trim(text));
  return is_listed("once pack push_macro pop_macro message warning STDC system_header", word) ||
         word.starts_with("nv_diag") || word.starts_with("diag");
}

std::string_view TranslationUnit::site_text(std::size_t index) const {
  const Site& site = sites[tokens[index].site];
  return file_of(index).code.text().substr(site.begin, site.end - site.begin);
}

std::string TranslationUnit::place_of(std::size_t index) const {
  return formatted("{}({})", file_of(index).name, file_of(index).line_of(site_text(index)));
}

TranslationUnit preprocess(Files& files, const std::vector<const File*>& roots) {
  const auto preprocessor = std::make_shared<Preprocessor>(files);
  TranslationUnit unit{.source = roots.back(), .made_texts = preprocessor};
  for (const File* const root : roots) {
    preprocessor->read(*root, unit);
  }
  return unit;
}

}  // namespace kiln::compile
