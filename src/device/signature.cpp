#include "device/signature.hpp"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <optional>
#include <string>

#include "compile/compiler.hpp"
#include "compile/output/kernel_names.hpp"
#include "compile/syntax/type_names.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "device/pointee.hpp"

namespace kiln::detail {
namespace {

std::string describe(const Parameter& parameter) {
  return formatted("{} ({} byte{})", parameter.type, parameter.size, parameter.size == 1 ? "" : "s");
}

bool fits(ParameterKind kind, std::size_t size, const Parameter& real) {
  const bool is_word = kind == ParameterKind::pointer || kind == ParameterKind::integer;
  const bool kinds_agree = real.kind == kind || real.kind == ParameterKind::unknown ||
                           kind == ParameterKind::unknown ||
                           (real.kind == ParameterKind::pointer_or_integer && is_word);
  return kinds_agree && real.size == size;
}

/// Returns how many qualifiers differ between two parameter lists, or nothing if the types differ too.
std::optional<int> distance_between(const std::vector<Parameter>& declared,
                                    const std::vector<Parameter>& real) {
  const auto parts_of = [](const Parameter& parameter) {
    std::string name = compile::canonical_type(parameter.type);
    int qualifiers = 0;
    for (const std::string_view qualifier : {"const", "volatile", "restrict"}) {
      for (std::size_t at = find_word(name, qualifier); at != npos;
           at = find_word(name, qualifier), ++qualifiers) {
        name.erase(at, qualifier.size());
      }
    }
    return std::pair(replace_all(std::move(name), " ", ""), qualifiers);
  };

  int distance = 0;
  for (std::size_t i = 0; i < declared.size(); ++i) {
    const auto [our_name, our_qualifiers] = parts_of(declared[i]);
    const auto [name, qualifiers] = parts_of(real[i]);
    if (our_name != name) {
      return std::nullopt;
    }
    distance += std::abs(our_qualifiers - qualifiers);
  }
  return distance;
}

/// Describes the first argument that the kernel does not take, if there is one. Messages count from 1.
std::optional<std::string> first_difference(const std::vector<Parameter>& declared, const KernelInfo& kernel,
                                            std::string_view verb = "declared") {
  const std::vector<Parameter>& real = kernel.parameters;
  const std::size_t shared = std::min(declared.size(), real.size());
  for (std::size_t i = 0; i < shared; ++i) {
    if (!fits(declared[i].kind, declared[i].size, real[i]) ||
        pointees_clash(declared[i].type, real[i].type)) {
      return formatted("argument {} is {} as {}, but the kernel takes {}", i + 1, verb, describe(declared[i]),
                       describe(real[i]));
    }
  }

  if (declared.size() < real.size()) {
    return formatted("argument {} is not {}, but the kernel takes {} there: it is {}", shared + 1, verb,
                     describe(real[shared]), compile::signature_text(kernel));
  }
  if (declared.size() > real.size()) {
    return formatted("argument {} is {} as {}, but the kernel takes only {}: it is {}", shared + 1, verb,
                     describe(declared[shared]), shared, compile::signature_text(kernel));
  }
  return std::nullopt;
}

}  // namespace

std::vector<const KernelInfo*> find_kernels(const Binary& binary, std::string_view name,
                                            const std::function<const compile::SourceTree*()>& tree) {
  std::vector<const KernelInfo*> found;
  for (const KernelInfo& kernel : binary.kernels) {
    if (kernel.name == name || kernel.symbol == name) {
      found.push_back(&kernel);
    }
  }
  if (found.empty()) {
    compile::fail_unknown_kernel(name, *tree(), binary);
  }
  return found;
}

const KernelInfo& match_signature(const std::vector<const KernelInfo*>& candidates,
                                  const Declared& declared) {
  std::vector<const KernelInfo*> matches;
  std::vector<std::string> overloads;
  for (const KernelInfo* const kernel : candidates) {
    const auto difference = declared ? first_difference(*declared, *kernel) : std::nullopt;
    if (!difference) {
      matches.push_back(kernel);
    } else if (candidates.size() == 1) {
      fail(ErrorCode::signature_mismatch, "{}: {}", kernel->name, *difference);
    }
    overloads.push_back(formatted("{}, symbol {}: {}", compile::signature_text(*kernel), kernel->symbol,
                                  difference.value_or("fits")));
  }

  // Of overloads such as f(float*) and f(const float*), the one with the closest qualifiers wins.
  if (matches.size() > 1 && declared) {
    const auto distance = [&](const KernelInfo* it) {
      return distance_between(*declared, it->parameters).value_or(std::numeric_limits<int>::max());
    };
    const int nearest = distance(std::ranges::min(matches, {}, distance));
    std::erase_if(matches, [&](const KernelInfo* it) { return distance(it) > nearest; });
  }

  if (matches.size() != 1) {
    fail(ErrorCode::signature_mismatch, "{}: {} fit {}:\n  {}", candidates.front()->name,
         declared ? "the declared parameters" : "undeclared parameters",
         matches.empty() ? "none of its overloads"
                         : "several overloads, so add the parameters of one to its name",
         join(overloads, "\n  "));
  }
  return *matches.front();
}

void ArgumentCheck::require(const KernelInfo& kernel, std::span<const Argument> arguments) {
  const auto is_taken = [](const Argument& given, const Parameter& real) {
    return fits(given.kind(), given.size(), real);
  };
  const auto has_these_types = [&](const std::vector<const char*>& spellings) {
    return std::ranges::equal(spellings, arguments, {}, {}, &Argument::spelling);
  };
  if (std::ranges::equal(arguments, kernel.parameters, is_taken) &&
      accepted_.find(has_these_types) != nullptr) {
    return;
  }

  std::vector<Parameter> given;
  std::vector<const char*> spellings;
  for (const Argument& argument : arguments) {
    given.push_back({argument.kind(), argument.size(), argument.type()});
    spellings.push_back(argument.spelling());
  }
  if (const auto difference = first_difference(given, kernel, "given")) {
    fail(ErrorCode::signature_mismatch, "{}: {}", kernel.name, *difference);
  }
  accepted_.add(std::move(spellings));
}

}  // namespace kiln::detail
