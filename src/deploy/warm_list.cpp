#include "deploy/warm_list.hpp"

#include <numeric>
#include <utility>

#include "core/fail.hpp"
#include "core/mutex.hpp"
#include "core/parallel.hpp"
#include "core/size.hpp"
#include "deploy/gpu_targets.hpp"
#include "deploy/push.hpp"
#include "deploy/warm_result.hpp"

namespace kiln::deploy {

WarmList::WarmList(detail::RuntimeState& runtime, WarmOptions options)
    : RequiredBinaries(resolve_gpu_targets(runtime, options)),
      runtime_(runtime),
      options_(std::move(options)) {
  if (!options_.check_only && !runtime.binaries().disk().writable().is_on()) {
    fail(ErrorCode::invalid_argument,
         "there is no cache to fill, because KILN_CACHE_MAX_SIZE or cache_max_size is 0");
  }
  if (options_.push ? options_.check_only : options_.remote && !options_.check_only) {
    fail(ErrorCode::invalid_argument, "{}",
         options_.push ? "a check cannot push, since it writes nothing"
                       : "`remote` is only for a check. Warming asks the remote cache whenever there is one");
  }
  if ((options_.push || options_.remote) && !runtime.binaries().remote().has_server()) {
    fail(ErrorCode::invalid_argument, "there is no remote cache to {}. Set KILN_REMOTE",
         options_.push ? "push to" : "check");
  }
  if (options_.remote) {
    runtime.binaries().remote().keyring();
  }
}

std::vector<detail::CachePolicy> WarmList::policies() const {
  if (options_.check_only) {
    return {options_.remote ? detail::policies::check_remote : detail::policies::check};
  }

  // Binaries that other processes are compiling come last, so that processes with one list share the work.
  const detail::CachePolicy last = options_.push ? detail::policies::push : detail::policies::warm;
  detail::CachePolicy first = last;
  first.skips_locked = true;
  return {first, last};
}

WarmReport WarmList::run() const {
  WarmReport report{std::vector<WarmResult>(binaries().size())};
  Mutex progress_mutex;
  std::size_t done = 0;

  std::optional<Push> push;
  if (options_.push) {
    push.emplace(runtime_.binaries());
  }

  std::vector<std::size_t> left(binaries().size());
  std::iota(left.begin(), left.end(), 0);
  for (const detail::CachePolicy& policy : policies()) {
    left = leftovers_of(left, runtime_.settings().compile_jobs, [&](std::size_t i) {
      if (!try_to_warm(binaries()[i], policy, report.results[i])) {
        return false;
      }
      const std::scoped_lock lock(progress_mutex);
      if (options_.on_progress) {
        options_.on_progress(report.results[i], {++done, binaries().size()});
      }
      return true;
    });
  }

  if (!options_.check_only && report.count(WarmOutcome::compiled) + report.fetched() > 0) {
    require_still_cached(report);
  }
  if (push) {
    push->upload(binaries(), report);
  }
  return report;
}

bool WarmList::try_to_warm(const RequiredBinary& required, const detail::CachePolicy& policy,
                           WarmResult& result) const try {
  result.name = required.name();
  result.target = required.gpu_target().target.name();
  const auto [found, kernels] = required.get(runtime_.binaries(), policy);
  if (!found.binary) {
    result.outcome = WarmOutcome::missing;
    return !policy.skips_locked;
  }

  result.outcome =
      found.origin == detail::FoundBinary::Origin::compiler ? WarmOutcome::compiled : WarmOutcome::cached;
  result.is_fetched = found.origin == detail::FoundBinary::Origin::remote;
  result.target = found.target.name();
  result.binary = found.binary;
  for (const KernelInfo* const kernel : kernels) {
    result.kernels.push_back(*kernel);
  }
  return true;
} catch (const Error& error) {
  set_failure(result, error, std::current_exception());
  return true;
}

/// Making room for the last binaries may have evicted the first ones.
void WarmList::require_still_cached(WarmReport& report) const {
  const detail::DiskCache& disk = runtime_.binaries().disk();
  const Error evicted(
      ErrorCode::system_failed,
      formatted("binaries were removed from the cache while it was warmed. If no one else did that, "
                "raise KILN_CACHE_MAX_SIZE from {}",
                size_text(disk.writable().max_bytes())));
  for (std::size_t i = 0; i < binaries().size(); ++i) {
    const RequiredBinary& required = binaries()[i];
    const bool needs_file = report.results[i].binary &&
                            (report.results[i].is_fetched || required.gpu_target().compiler != nullptr);
    if (needs_file && !disk.is_published(required.inputs(), required.gpu_target()) &&
        !runtime_.binaries().remote().is_kept(required.inputs(), required.gpu_target())) {
      set_failure(report.results[i], evicted, std::make_exception_ptr(evicted));
    }
  }
}

}  // namespace kiln::deploy
