#include <algorithm>

#include <kiln/warm.hpp>

#include "deploy/warm_list.hpp"
#include "runtime/access.hpp"

namespace kiln {

std::size_t WarmReport::count(WarmOutcome outcome) const noexcept {
  return static_cast<std::size_t>(std::ranges::count(results, outcome, &WarmResult::outcome));
}

std::size_t WarmReport::fetched() const noexcept {
  return static_cast<std::size_t>(std::ranges::count(results, true, &WarmResult::is_fetched));
}

std::size_t WarmReport::pushed() const noexcept {
  return static_cast<std::size_t>(std::ranges::count(results, true, &WarmResult::is_pushed));
}

bool WarmReport::complete() const noexcept {
  return count(WarmOutcome::missing) == 0 && count(WarmOutcome::failed) == 0;
}

WarmReport warm(Runtime& runtime, const WarmOptions& options) {
  deploy::WarmList list(*detail::Access::state(runtime), options);
  for (const ops::Operation* const operation : ops::operations()) {
    for (const ops::FieldLists& problems : ops::common_problems(*operation)) {
      list.add_operation(runtime, *operation, problems);
    }
  }
  return list.run();
}

WarmReport warm(Runtime& runtime, const Manifest& manifest, const WarmOptions& options) {
  deploy::WarmList list(*detail::Access::state(runtime), options);
  list.add_manifest(runtime, manifest);
  return list.run();
}

WarmReport warm(const Program& program, const std::vector<std::string>& kernels, const WarmOptions& options) {
  detail::ProgramState& state = detail::Access::state(program);
  deploy::WarmList list(state.runtime(), options);
  list.add_program(state, kernels);
  return list.run();
}

}  // namespace kiln
