#pragma once

#include <kiln/warm.hpp>

#include "deploy/required_binaries.hpp"
#include "runtime/runtime_state.hpp"

namespace kiln::deploy {

/// Puts its binaries into the writable cache or, for a check, reports which ones a launch would miss.
class WarmList : public RequiredBinaries {
 public:
  /// Throws for an architecture that cannot be served.
  WarmList(detail::RuntimeState& runtime, WarmOptions options);

  /// Works on as many threads as the runtime may compile on.
  [[nodiscard]] WarmReport run() const;

 private:
  /// Returns the policy of each pass over the binaries that are left.
  [[nodiscard]] std::vector<detail::CachePolicy> policies() const;

  /// Returns false if another process is compiling the binary, and the policy does not wait.
  bool try_to_warm(const RequiredBinary& required, const detail::CachePolicy& policy,
                   WarmResult& result) const;
  void require_still_cached(WarmReport& report) const;

  detail::RuntimeState& runtime_;
  WarmOptions options_;
};

}  // namespace kiln::deploy
