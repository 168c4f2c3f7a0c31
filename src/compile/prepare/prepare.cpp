#include "compile/prepare/prepare.hpp"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "compile/options/flags.hpp"
#include "compile/prepare/builtin_names.hpp"
#include "compile/prepare/compiler_macros.hpp"
#include "compile/prepare/device_code.hpp"
#include "compile/prepare/extensions.hpp"
#include "compile/prepare/guess_check.hpp"
#include "compile/source/standard_headers.hpp"
#include "core/bytes.hpp"
#include "core/digest.hpp"
#include "core/format.hpp"
#include "core/lazy.hpp"
#include "platform/system.hpp"

namespace kiln::compile {
namespace {

constexpr int first_dialect_with_designators = 20;

bool mentions(const SourceTree& tree, std::string_view word) {
  return std::ranges::any_of(tree.files, [&](const SourceFile& it) {
    return !it.is_standard() && find_word(*it.text, word) != npos;
  });
}

bool names_rare_macro(std::string_view text) {
  for (std::size_t at = text.find('_'); at != npos; at = text.find('_', at)) {
    const std::string_view word = leading_word(text.substr(at));
    if ((at == 0 || !is_word_character(text[at - 1])) && rare_host_compiler_macros().contains(word)) {
      return true;
    }
    at += word.size();
  }
  return false;
}

/// Says whether a text may come to name a function of standard/maths_overloads.cuh.
bool may_call_maths(std::string_view text) {
  const std::string& overloads = made_once([] { return standard_text("maths_overloads.cuh"); });
  const Code code{std::string(text), true};
  const auto is_overloaded = [&](std::string_view it) {
    return is_listed(
               "std fpclassify isnormal"
               "isunordered",
               it) ||
           (is_builtin_function(it) && find_word(overloads, it) != npos);
  };
  return contains(code.text(), "##") || contains(code.text(), "%:") ||
         std::ranges::any_of(find_words(code.text()), is_overloaded);
}

/// Returns a kernel template's heading and name, such as "template <class T> ns::scale".
std::string heading_of(const TranslationUnit& unit, const Declaration& kernel) {
  return formatted("{} {}{}{}", unit.spell(kernel.template_at, kernel.template_end), kernel.scope,
                   kernel.scope.empty() ? "" : "::", kernel.name());
}

std::vector<std::string> find_kernel_templates(const TranslationUnit& unit, const Outline& outline) {
  std::set<std::string> headings;
  for (const Declaration& it : outline.declarations) {
    if (it.kind == Declaration::Kind::function && it.is_kernel && it.is_template && !it.is_specialization &&
        it.body != npos && it.owner == Owner::user) {
      headings.insert(with_original_names(heading_of(unit, it)));
    }
  }
  return {headings.begin(), headings.end()};
}

std::vector<std::string_view> names_in(const std::vector<std::string>& instantiations) {
  std::set<std::string_view> names;
  for (const std::string& instantiation : instantiations) {
    std::ranges::copy_if(find_words(instantiation), std::inserter(names, names.end()),
                         [](std::string_view it) { return !is_digit(it.front()) && !is_keyword(it); });
  }
  return {names.begin(), names.end()};
}

class Preparation {
 public:
  Preparation(const SourceTree& tree, std::vector<std::string> options,
              const std::vector<std::string>& instantiations, const Target& target, Version nvrtc,
              const ToolkitLookup& toolkit)
      : tree_(tree),
        options_(std::move(options)),
        dialect_(dialect_of(options_)),
        target_(target),
        nvrtc_(nvrtc),
        toolkit_(toolkit),
        named_(names_in(instantiations)) {
    const bool has_wide_integers =
        mentions(tree, "__int128") || mentions(tree, "__int128_t") || mentions(tree, "__uint128_t");
    if (has_wide_integers && !platform::is_windows && std::ranges::count(options_, "--device-int128") == 0) {
      options_.emplace_back("--device-int128");
    }
  }

  /// Reads the source once. Returns nothing if that shows that it needs a header or an option that it was
  /// read without, and adds those for the next reading.
  std::optional<PreparedSource> read() {
    const auto is_from_libcudacxx = [](std::string_view it) {
      return !is_listed("cfloat cstddef cstdint", it);
    };
    const bool needs_toolkit = tree_.needs_toolkit || std::ranges::any_of(headers_, is_from_libcudacxx);
    const IncludePath toolkit = needs_toolkit ? toolkit_() : IncludePath();
    const std::vector<std::string> all_options = nvrtc_options(options_, target_, nvrtc_, {}, toolkit);
    const bool is_dialect_raised = dialect_of(all_options) != dialect_;

    Files files(tree_, toolkit, std::ranges::any_of(all_options, enables_trigraphs),
                renamed_names(is_dialect_raised));
    const std::string prelude = formatted("{}prelude", standard_root);
    files.add_generated(prelude, prelude_text(files));
    const File predefined("<command line>", files.respell(nvrtc_macros(all_options, target_, nvrtc_)),
                          Owner::toolkit, false);
    const TranslationUnit unit = preprocess(files, {&predefined, files.find({prelude, false}, nullptr),
                                                    files.find({tree_.files.front().name, false}, nullptr)});

    const Brackets brackets(unit);
    const Outline outline = read_outline(unit, brackets);
    const NameUses uses(unit, brackets, outline);
    const StandardNames standard(unit, outline);
    const HostCode host(unit, outline, uses, standard, makes_object(options_));

    const std::string named = files.respell(join({named_.begin(), named_.end()}, " "));
    std::vector<std::string_view> roots = split(named, " ");
    roots.insert(roots.end(), extension_helpers.begin(), extension_helpers.end());
    roots.insert(roots.end(), unit.unsure_words.begin(), unit.unsure_words.end());
    TokenEdits edits(unit);
    DeviceCode device = keep_device_code(unit, outline, uses, host, roots, edits);
    refuse_guesses(tree_, unit, outline, edits);
    const bool has_designator = rewrite_extensions(unit, brackets, edits);
    separate_static_overloads(unit, outline, edits);
    device.missing_headers.merge(standard.declare_used(edits));
    if (add_needs(device, has_designator)) {
      return std::nullopt;
    }

    PreparedSource prepared{edits.apply(files),
                            prelude,
                            options_,
                            find_kernel_templates(unit, outline),
                            device.needs_device_runtime,
                            unit.tokens.size(),
                            {},
                            Diagnostics(unit, std::move(device.reasons))};
    for (const Inclusion& it : unit.inclusions) {
      if (it.file->owner == Owner::library && !it.file->name.starts_with(tree_root)) {
        prepared.edited_headers[it.file->name] = files.digest_of(*it.file);
      }
    }
    return prepared;
  }

 private:
  /// A macro that an option sets is the user's own, and keeps its name.
  [[nodiscard]] std::set<std::string_view> renamed_names(bool is_dialect_raised) const {
    std::set<std::string_view> names = host_compiler_macros();
    for (const std::string_view function : split(renamed_functions, " ")) {
      names.insert(function);
    }
    for (const std::string& option : options_) {
      names.erase(macro_named_by(option));
    }
    if (is_dialect_raised) {
      names.insert("__cplusplus");
    }
    return names;
  }

  std::string prelude_text(Files& files) const {
    std::string text = formatted("#define {}__cplusplus {}\n", renaming_prefix, cplusplus_of(dialect_));
    text += platform::is_arm ? "#define __KILN_ARM\n" : "";

    const auto has_rare_macro = [](const SourceFile& it) {
      return !it.is_standard() && names_rare_macro(*it.text);
    };
    if (std::ranges::any_of(tree_.files, has_rare_macro)) {
      text += library_feature_macros(dialect_);
      text += formatted("#include \"{}\"\n", files.add_standard_header("host_compiler_details.cuh"));
    }

    const auto has_maths = [](const SourceFile& it) { return !it.is_standard() && may_call_maths(*it.text); };
    const bool needs_maths =
        tree_.needs_toolkit || !headers_.empty() || std::ranges::any_of(tree_.files, has_maths) ||
        std::ranges::any_of(options_, may_call_maths) || std::ranges::any_of(named_, may_call_maths);
    text += needs_maths ? "" : "#define __KILN_WITHOUT_MATHS\n";

    // With CUDA as its device system, Thrust is mostly host code. Within a kernel it runs sequentially either
    // way.
    text +=
        mentions(tree_, "thrust")
            ? "#ifndef THRUST_DEVICE_SYSTEM\n#define THRUST_DEVICE_SYSTEM THRUST_DEVICE_SYSTEM_CPP\n#endif\n"
            : "";

    if (std::ranges::count(options_, "-Xcudafe=--extended-lambda") > 0) {
      text += "#ifndef __CUDACC_EXTENDED_LAMBDA__\n#define __CUDACC_EXTENDED_LAMBDA__ 1\n#endif\n";
    }

    text += formatted("#include \"{}\"\n", files.add_standard_header("implicit.cuh"));
    for (const std::string_view header : headers_) {
      text += formatted("#include \"{}\"\n", files.add_standard_header(header));
    }
    return text;
  }

  /// Returns whether anything was added. Each thing is added only once, so the readings come to an end.
  bool add_needs(DeviceCode& device, bool has_designator) {
    const std::size_t before = headers_.size() + options_.size();
    headers_.merge(device.missing_headers);
    if (device.needs_device_runtime && !makes_object(options_)) {
      options_ = object_options(std::move(options_), false);
    }
    const bool raises_dialect = has_designator && dialect_of(options_) < first_dialect_with_designators;
    if (raises_dialect) {
      std::erase_if(options_, [](const std::string& it) { return it.starts_with("--std="); });
      options_.push_back(formatted("--std=c++{}", first_dialect_with_designators));
    }
    return raises_dialect || headers_.size() + options_.size() != before;
  }

  const SourceTree& tree_;
  std::vector<std::string> options_;
  int dialect_;  // the one that the user asked for
  const Target& target_;
  Version nvrtc_;
  const ToolkitLookup& toolkit_;
  std::vector<std::string_view> named_;  // the words of the instantiations
  std::set<std::string_view> headers_;   // the standard headers that go ahead of the source
};

}  // namespace

PreparedSource prepare_source(const SourceTree& tree, const std::vector<std::string>& options,
                              const std::vector<std::string>& instantiations, const Target& target,
                              Version nvrtc, const ToolkitLookup& toolkit) {
  Preparation preparation(tree, options, instantiations, target, nvrtc, toolkit);
  while (true) {
    if (std::optional<PreparedSource> prepared = preparation.read()) {
      return std::move(*prepared);
    }
  }
}

std::string digest_of_inputs(const SourceTree& tree, const std::vector<std::string>& options,
                             const std::vector<std::string>& instantiations, const Target& target) {
  ByteWriter writer;
  writer.string(target.name());
  writer.strings(options);
  const std::vector<std::string_view> names = names_in(instantiations);
  writer.strings({names.begin(), names.end()});
  for (const SourceFile& file : tree.files) {
    writer.strings({file.name, file.origin, digest(*file.text)});
  }
  for (const auto& [name, text] : tree.forwarding_headers) {
    writer.strings({name, text});
  }
  return digest(writer.bytes());
}

}  // namespace kiln::compile
