#include "jit/hit_checks.hpp"

#include <algorithm>
#include <utility>

#include "compile/prepare/compiler_macros.hpp"
#include "compile/prepare/standard_names.hpp"
#include "compile/syntax/code.hpp"
#include "compile/syntax/portability.hpp"
#include "core/format.hpp"
#include "core/text.hpp"

namespace kiln::detail {
namespace {

/// Returns the texts that the user wrote: the files, the options and the names of instantiations.
std::vector<std::string_view> users_texts(const CompileInputs& inputs) {
  std::vector<std::string_view> texts(inputs.options.begin(), inputs.options.end());
  texts.insert(texts.end(), inputs.instantiations.begin(), inputs.instantiations.end());
  for (const CompileInputs& source : inputs.sources()) {
    for (const compile::SourceFile& file : source.tree().files) {
      if (!file.is_standard()) {
        texts.emplace_back(*file.text);
      }
    }
  }
  return texts;
}

/// Returns a word that now has nvcc's meaning, and may not have had it in an entry of the first format.
std::optional<std::string> find_changed_meaning(const CompileInputs& inputs) {
  for (const std::string_view text : users_texts(inputs)) {
    const compile::Code code{std::string(text)};
    std::string_view previous;
    for (const std::string_view word : compile::find_words(code.text())) {
      const bool follows_std = std::exchange(previous, word) == "std";
      if (compile::differs_from_bare_nvrtc(word) ||
          (follows_std && compile::implicit_header_for(word, true))) {
        return std::string(word);
      }
    }
  }
  return std::nullopt;
}

std::optional<std::string> why_not_for_this_system(std::string_view system, const CompileInputs& inputs) {
  for (const std::string_view text : users_texts(inputs)) {
    if (const auto dependence = compile::find_system_dependence(text)) {
      return formatted("it was made on {}, and the source has {}, which differs between Linux and Windows",
                       system.empty() ? "a system that it does not name" : system, *dependence);
    }
  }
  return std::nullopt;
}

/// A prebuilt entry may come from any build of NVRTC or nvJitLink, and serves a toolkit that lacks headers.
std::optional<std::string> why_not_of_this_toolkit(compile::Dependencies& made_with, bool is_prebuilt,
                                                   compile::Compiler& compiler) {
  const auto differs = [](const std::string& present, const std::string& stored) {
    return !present.empty() && present != stored;
  };
  if (!is_prebuilt && !made_with.linker.empty() && differs(compiler.linker_build(), made_with.linker)) {
    return "it was made with another build of nvJitLink";
  }
  if (!is_prebuilt && !made_with.builtins.empty() && differs(compiler.builtins_build(), made_with.builtins)) {
    return "it was made with another build of NVRTC's built-ins";
  }

  for (compile::ToolkitSnapshot& snapshot : made_with.toolkit_snapshots) {
    if (const auto header = compiler.find_changed_header(
            snapshot, is_prebuilt ? compile::MissingHeader::is_ignored : compile::MissingHeader::is_change)) {
      return formatted("the toolkit's header <{}> is not the one that it was made with{}{}", *header,
                       made_with.toolkit_version.empty() ? "" : ", of CUDA ", made_with.toolkit_version);
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::string> reasons_to_skip(const CacheLocation& location, const GpuTarget& gpu_target) {
  std::vector<std::string> reasons;
  const compile::Target& target = location.target;
  if (gpu_target.is_exact ? target != gpu_target.target : !runs_on(target, gpu_target.gpu)) {
    reasons.push_back(formatted("its target is {}, which a GPU of capability {} cannot run", target.name(),
                                gpu_target.gpu.text()));
  } else if (!gpu_target.takes(target)) {
    reasons.push_back(
        formatted("its target is {}: PTX, which the driver would have to compile", target.name()));
  }

  if (gpu_target.driver && !can_load(*gpu_target.driver, target.output, location.nvrtc)) {
    reasons.push_back(formatted("its compiler is NVRTC {}, too new for a driver that supports CUDA {}",
                                location.nvrtc.text(), gpu_target.driver->text()));
  } else if (!location.is_prebuilt && gpu_target.compiler != nullptr && reasons.empty() &&
             location.directory != gpu_target.own_directory()) {
    const cache::TargetDirectory own = gpu_target.own_directory();
    reasons.push_back(
        formatted("its target and compiler are {} and {}, but the writable cache serves only {} and {}. "
                  "As KILN_PREBUILT it would serve any that can run",
                  location.directory.target, location.directory.compiler, own.target, own.compiler));
  }
  return reasons;
}

std::optional<std::string> why_stale(compile::Dependencies& made_with, const CacheLocation& location,
                                     const CompileInputs& inputs, const GpuTarget& gpu_target) {
  const bool is_first_format = made_with.system.empty();
  if (is_first_format && !made_with.toolkit_version.empty()) {
    return "it does not say which of the toolkit's headers it was made with";
  }
  if (const auto word = is_first_format ? find_changed_meaning(inputs) : std::nullopt) {
    return formatted("it was made by a kiln in which `{}` could mean something else than it does to nvcc",
                     *word);
  }
  if (!is_first_format && made_with.preparation != compile::preparation_digest) {
    return "it was made by a version of kiln with other standard headers";
  }

  compile::Compiler* const compiler = gpu_target.compiler;
  const bool is_of_own_system =
      is_first_format ? location.is_made_by(compiler) : made_with.system == compile::host_system;
  if (!is_of_own_system) {
    if (auto reason = why_not_for_this_system(made_with.system, inputs)) {
      return reason;
    }
  }
  return compiler != nullptr ? why_not_of_this_toolkit(made_with, location.is_prebuilt, *compiler)
                             : std::nullopt;
}

}  // namespace kiln::detail
