#include "compile/syntax/macros.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "compile/options/flags.hpp"
#include "compile/options/target.hpp"
#include "compile/syntax/expander.hpp"
#include "core/format.hpp"
#include "core/text.hpp"

namespace kiln::compile {
namespace {

/// Says whether the compiler or the toolkit's headers may give a macro a value that the sources do not show.
bool may_be_defined_elsewhere(std::string_view name, bool is_in_sources) {
  constexpr std::array<std::string_view, 5> prefixes = {"_", "CU", "NV", "CCCL", "THRUST"};
  return name.starts_with("__CUDA") || name == "__cplusplus" ||
         (!is_in_sources && std::ranges::any_of(prefixes, [&](auto it) { return name.starts_with(it); }));
}

/// Expands with one definition of each macro, and steps through all such choices.
class ChoiceOfDefinitions {
 public:
  ChoiceOfDefinitions(const Macros::Table& table, std::size_t steps)
      : table_(table), expander_([this](std::string_view name) { return choose(name); }, steps) {}

  [[nodiscard]] std::size_t steps_left() const { return expander_.steps_left(); }

  Expansions try_every_choice(std::string_view operand) {
    const Tokens tokens = read_tokens(operand);
    do {
      const std::string expanded = spell(expander_.expand(tokens));
      if (auto name = expander_.spend_on(operand) ? read_header_name(expanded) : std::nullopt) {
        found_.names.insert(std::move(*name));
      }
    } while (steps_left() > 0 && next_choice());

    found_.is_complete = found_.is_complete && steps_left() > 0;
    return std::move(found_);
  }

 private:
  /// A macro's current definition. When `text` reaches `end`, the macro is tried as undefined.
  struct Choice {
    std::set<std::string>::const_iterator text;
    std::set<std::string>::const_iterator end;
    std::optional<MacroDefinition> definition = {};
  };

  /// Moves to the next combination of definitions, and returns false when all have been tried.
  bool next_choice() {
    while (!order_.empty() && order_.back()->second.text == order_.back()->second.end) {
      choices_.erase(order_.back());
      order_.pop_back();
    }
    if (!order_.empty()) {
      ++order_.back()->second.text;
      order_.back()->second.definition.reset();
    }
    return !order_.empty();
  }

  /// Returns the definition that is being tried, or null.
  const MacroDefinition* choose(std::string_view name) {
    if (!is_identifier(name)) {
      return nullptr;
    }
    const auto known = table_.find(name);
    found_.macros_read.emplace(name);
    found_.is_complete = found_.is_complete && !may_be_defined_elsewhere(name, known != table_.end());
    if (known == table_.end()) {
      return nullptr;
    }

    const auto [made, is_new] =
        choices_.try_emplace(known->first, Choice{known->second.begin(), known->second.end()});
    if (is_new) {
      order_.push_back(made);
    }
    Choice& choice = made->second;
    if (choice.text != choice.end && !choice.definition && expander_.spend_on(*choice.text)) {
      choice.definition = read_definition(*choice.text);
    }
    return choice.definition ? &*choice.definition : nullptr;
  }

  const Macros::Table& table_;
  Expander expander_;
  Expansions found_;
  std::map<std::string_view, Choice> choices_;
  std::vector<std::map<std::string_view, Choice>::iterator> order_;  ///< as the macros were met
};

}  // namespace

bool Macros::define(std::string_view text) {
  return table_[std::string(read_definition(text).name)].emplace(text).second;
}

void Macros::define_options(const std::vector<std::string>& options) {
  for (const std::string& option : options) {
    if (option.starts_with("-D")) {
      define(macro_text_of(option));
    }
  }

  for (const Capability gpu : known_capabilities()) {
    define(formatted("__CUDA_ARCH__ {}{}0", gpu.major, gpu.minor));
  }
  for (const int major : {12, 13, 14}) {
    define(formatted("__CUDACC_VER_MAJOR__ {}", major));
  }
  for (int minor = 0; minor <= 9; ++minor) {
    define(formatted("__CUDACC_VER_MINOR__ {}", minor));
  }
}

Expansions Macros::expand(std::string_view operand) {
  // A header's name takes a few dozen steps.
  constexpr std::size_t own_steps = 1000;
  constexpr std::size_t most_borrowed = 100'000;
  const std::size_t borrowed = std::min(reserve_, most_borrowed);

  ChoiceOfDefinitions choices(table_, own_steps + borrowed);
  Expansions found = choices.try_every_choice(operand);
  reserve_ -= borrowed - std::min(borrowed, choices.steps_left());
  return found;
}

}  // namespace kiln::compile
