#include "deploy/destinations.hpp"

#include <algorithm>
#include <optional>
#include <set>

#include "compile/arch_list.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace kiln::deploy {
namespace {

using compile::Capability;
using compile::Target;

std::string list_names(const std::set<Capability>& capabilities) {
  std::vector<std::string> names;
  for (const Capability capability : capabilities) {
    names.push_back(Target{capability}.name());
  }
  return join(names, ", ");
}

std::set<Capability> supported_by(compile::Compiler& compiler) {
  std::set<Capability> capabilities;
  for (const Capability capability : compiler.support(std::nullopt).capabilities) {
    if (capability >= compile::oldest_capability) {
      capabilities.insert(capability);
    }
  }
  return capabilities;
}

/// A GPU that is present may be one that no one knows, but a typed one is then more likely a typing error.
void require_known(Capability gpu, compile::Compiler& compiler) {
  const std::vector<Capability> known = compile::known_capabilities();
  if (std::ranges::find(known, gpu) != known.end() || supported_by(compiler).contains(gpu)) {
    return;
  }

  std::set<Capability> choices = supported_by(compiler);
  choices.insert(known.begin(), known.end());
  fail(ErrorCode::unsupported_architecture, "{} is not an architecture that kiln supports. It supports {}",
       Target{gpu}.name(), list_names(choices));
}

void require_supported(const Target& target, compile::Compiler& compiler) {
  require_known(target.capability, compiler);
  if (!compiler.support(target.capability).has(target)) {
    fail(ErrorCode::unsupported_architecture,
         "NVRTC {} has no target {}. It has {}, with the suffix a from sm_90 on and, since NVRTC 12.9, f "
         "from sm_100 on",
         compiler.files().version.text(), target.name(), list_names(supported_by(compiler)));
  }
}

const detail::Gpus& present_gpus(detail::RuntimeState& runtime) {
  try {
    return runtime.gpus();
  } catch (const Error& error) {
    fail(error.code(), "{}. To compile without a GPU, name an architecture, as in --arch 9.0", error.what());
  }
}

}  // namespace

Destinations resolve_destinations(detail::RuntimeState& runtime, const WarmOptions& options) {
  const compile::ArchList named = compile::parse_arch_list(options.arch);
  const detail::Gpus* const present = named.native ? &present_gpus(runtime) : nullptr;
  const auto driver = present != nullptr ? std::optional(present->driver().version()) : std::nullopt;

  Destinations destinations{runtime.compiler(driver), {}};
  compile::Compiler& compiler = destinations.compiler;
  const auto add = [&](Capability gpu, Target target) {
    target.output = options.ptx ? compile::Output::ptx : target.output;
    if (std::ranges::find(destinations.list, Destination{gpu, target}) == destinations.list.end()) {
      destinations.list.push_back({gpu, target});
    }
  };

  if (present != nullptr) {
    for (const detail::Device& device : present->devices()) {
      add(device.capability,
          compile::choose_target(device.capability, compiler.support(device.capability), driver));
    }
  }

  std::vector<Capability> gpus = named.gpus;
  if (named.all) {
    std::ranges::copy(supported_by(compiler), std::back_inserter(gpus));
  }
  for (const Capability gpu : gpus) {
    require_known(gpu, compiler);
    add(gpu, compile::choose_target(gpu, compiler.support(gpu), std::nullopt));
  }

  for (const Target& target : named.targets) {
    require_supported(target, compiler);
    add(target.capability, target);
  }
  return destinations;
}

}  // namespace kiln::deploy
