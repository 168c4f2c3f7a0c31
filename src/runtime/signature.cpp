#include "runtime/signature.hpp"

#include <algorithm>
#include <optional>
#include <string>

#include "compile/compiler.hpp"
#include "compile/kernel_names.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace kiln::detail {
namespace {

std::string describe(const Parameter& parameter) {
  return formatted("{} ({} byte{})", parameter.type, parameter.size, parameter.size == 1 ? "" : "s");
}

bool fits(const Parameter& declared, const Parameter& real) {
  const bool is_word = declared.kind == ParameterKind::pointer || declared.kind == ParameterKind::integer;
  const bool kinds_agree = real.kind == declared.kind || real.kind == ParameterKind::unknown ||
                           (real.kind == ParameterKind::pointer_or_integer && is_word);
  return kinds_agree && real.size == declared.size;
}

/// Arguments are counted from 1.
std::optional<std::string> first_difference(const std::vector<Parameter>& declared,
                                            const KernelInfo& kernel) {
  const std::vector<Parameter>& real = kernel.parameters;
  const std::size_t shared = std::min(declared.size(), real.size());
  for (std::size_t i = 0; i < shared; ++i) {
    if (!fits(declared[i], real[i])) {
      return formatted("argument {} is declared as {}, but the kernel takes {}", i + 1, describe(declared[i]),
                       describe(real[i]));
    }
  }

  if (declared.size() < real.size()) {
    return formatted("argument {} is not declared, but the kernel takes {} there: it is {}", shared + 1,
                     describe(real[shared]), compile::spell_out(kernel));
  }
  if (declared.size() > real.size()) {
    return formatted("argument {} is declared as {}, but the kernel takes only {}: it is {}", shared + 1,
                     describe(declared[shared]), shared, compile::spell_out(kernel));
  }
  return std::nullopt;
}

}  // namespace

std::vector<const KernelInfo*> find_kernels(const Binary& binary, std::string_view name,
                                            const compile::SourceTree& tree) {
  std::vector<const KernelInfo*> found;
  for (const KernelInfo& kernel : binary.kernels) {
    if (kernel.name == name || kernel.symbol == name) {
      found.push_back(&kernel);
    }
  }
  if (found.empty()) {
    compile::fail_unknown_kernel(name, tree, binary.kernels);
  }
  return found;
}

const KernelInfo& match_signature(const std::vector<const KernelInfo*>& candidates,
                                  const std::vector<Parameter>& declared) {
  std::vector<const KernelInfo*> matches;
  std::vector<std::string> overloads;
  for (const KernelInfo* const kernel : candidates) {
    const auto difference = first_difference(declared, *kernel);
    if (!difference) {
      matches.push_back(kernel);
    } else if (candidates.size() == 1) {
      fail(ErrorCode::signature_mismatch, "{}: {}", kernel->name, *difference);
    }
    overloads.push_back(formatted("{}, symbol {}: {}", compile::spell_out(*kernel), kernel->symbol,
                                  difference.value_or("fits")));
  }

  if (matches.size() != 1) {
    fail(ErrorCode::signature_mismatch, "{}: the declared parameters fit {}:\n  {}", candidates.front()->name,
         matches.empty() ? "none of its overloads" : "several overloads, so name one by its symbol",
         join(overloads, "\n  "));
  }
  return *matches.front();
}

}  // namespace kiln::detail
