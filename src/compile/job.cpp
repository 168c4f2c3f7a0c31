#include "compile/job.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "compile/output/compile_log.hpp"
#include "compile/output/kernel_names.hpp"
#include "core/text.hpp"

namespace kiln::compile {

Object Object::of_image(std::string origin, std::string image) {
  return {std::move(origin), std::make_shared<const Compiled>(Compiled{{std::move(image), {}, {}}})};
}

std::string Job::describe() const {
  const std::string named = instantiations.empty() ? "" : " (" + join(instantiations, ", ") + ")";
  return tree.files.front().origin + named + " for " + target.name();
}

std::vector<KernelInfo> Job::name_kernels(std::vector<KernelInfo> found, std::string_view log,
                                          const std::vector<std::string>& symbols) const {
  add_resources(found, log);
  add_names(found, tree, options);
  std::ranges::sort(found, {}, [](const KernelInfo& kernel) { return std::tie(kernel.name, kernel.symbol); });

  // An instantiation keeps the name that it was asked for by. Typedefs and default arguments may make that
  // differ from the demangled name.
  std::vector<KernelInfo> kernels;
  for (std::size_t i = 0; i < symbols.size(); ++i) {
    const auto kernel = std::ranges::find(found, symbols[i], &KernelInfo::symbol);
    if (kernel != found.end()) {
      kernels.push_back(*kernel);
      kernels.back().name = instantiations[i];
    }
  }
  for (KernelInfo& kernel : found) {
    if (std::ranges::find(symbols, kernel.symbol) == symbols.end()) {
      kernels.push_back(std::move(kernel));
    }
  }
  return kernels;
}

}  // namespace kiln::compile
