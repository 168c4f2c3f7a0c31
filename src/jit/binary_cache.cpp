#include "jit/binary_cache.hpp"

#include <random>
#include <thread>

#include "compile/output/compile_log.hpp"
#include "core/fail.hpp"
#include "cuda/profiler_range.hpp"
#include "jit/miss_explainer.hpp"
#include "jit/remote_names.hpp"
#include "platform/exit.hpp"

namespace kiln::detail {

BinaryCache::BinaryCache(CacheOptions options, Logger& logger, Counters& counters)
    : options_(std::move(options)),
      logger_(logger),
      counters_(counters),
      disk_(cache::Store(options_.directory, options_.max_bytes), options_.prebuilt, logger, counters),
      remote_(options_.remote, disk_, logger, counters),
      limiter_(options_.compile_jobs),
      preload_limiter_(options_.compile_jobs) {}

FoundBinary BinaryCache::get(const BinaryRequest& request) {
  FoundBinary found = find_in_memory(request);
  if (!found.binary) {
    found = request.policy.lookup == Lookup::remote ? find_on_server(request)
                                                    : find_on_disk(request, request.policy.lookup);
  }
  if (!found.binary && request.policy.miss != CachePolicy::Miss::report) {
    // A file may have changed since its index was checked. The request is then for another key.
    if (const CompileInputs as_read = request.inputs.as_read(); as_read.hash != request.inputs.hash) {
      return get({as_read, request.gpu_target, request.entry_source, request.policy, request.validate,
                  request.batch});
    }
    const bool asks_remote = request.policy.uses_remote && remote_.is_usable();
    if (!asks_remote) {
      require_may_compile(request, nullptr);
    }
    found = make_once(request, asks_remote);
  }
  if (found.binary) {
    request.validate(*found.binary);
  }
  return found;
}

FoundBinary BinaryCache::find_in_memory(const BinaryRequest& request) {
  const std::scoped_lock lock(mutex_);
  const auto known = memory_.find({request.inputs.hash, request.gpu_target.gpu});
  if (request.policy.lookup != Lookup::everywhere || known == memory_.end()) {
    return {};
  }

  counters_.count(&RuntimeCounters::memory_hits);
  FoundBinary found = known->second;
  found.origin = FoundBinary::Origin::memory;
  return found;
}

FoundBinary BinaryCache::find_on_disk(const BinaryRequest& request, Lookup lookup) {
  auto hit = disk_.find(request.inputs, request.gpu_target, lookup);
  if (!hit) {
    const auto kept = request.policy.uses_remote
                          ? remote_.find_kept({request.inputs, request.gpu_target, lookup})
                          : std::nullopt;
    return kept ? keep_in_memory(request,
                                 {FoundBinary::Origin::fetched_earlier, kept->hit.binary, kept->hit.target})
                : FoundBinary();
  }

  if (hit->target.output == compile::Output::ptx && lookup == Lookup::everywhere &&
      options_.on_miss == OnMiss::warn) {
    logger_.write(LogLevel::warn, "there is only PTX of {}, which the driver has to compile",
                  request.inputs.job(hit->target).describe());
  }
  return keep_in_memory(request, {FoundBinary::Origin::disk, std::move(hit->binary), hit->target});
}

/// Threads that read one entry at the same time all get the first one's binary, so it is loaded only once.
FoundBinary BinaryCache::keep_in_memory(const BinaryRequest& request, FoundBinary found) {
  if (request.policy.lookup != Lookup::everywhere) {
    return found;
  }
  found.loaded = std::make_shared<LoadedBinary>(found.binary);
  const std::scoped_lock lock(mutex_);
  return memory_.try_emplace({request.inputs.hash, request.gpu_target.gpu}, std::move(found)).first->second;
}

bool BinaryCache::may_compile(const BinaryRequest& request) const {
  return request.gpu_target.compiler != nullptr &&
         (request.policy.miss != CachePolicy::Miss::as_configured || options_.on_miss != OnMiss::error);
}

std::string BinaryCache::explain(const BinaryRequest& request, const RemoteLookup* lookup) {
  const std::string of_remote = lookup != nullptr ? formatted("Also, {}.", lookup->explain())
                                                  : remote_.explain_unread(request.wanted());
  return explain_miss(disk_, request.inputs, request.gpu_target, request.entry_source, of_remote);
}

void BinaryCache::require_may_compile(const BinaryRequest& request, const RemoteLookup* lookup) {
  if (request.policy.miss == CachePolicy::Miss::as_configured && options_.on_miss == OnMiss::error) {
    fail(ErrorCode::cache_miss, "KILN_ON_MISS=error forbids a compile, but {}", explain(request, lookup));
  }

  if (request.gpu_target.compiler == nullptr) {
    try {
      std::rethrow_exception(request.gpu_target.compiler_error);
    } catch (const Error& error) {
      fail(error.code(), "{}\nThat is needed because {}", error.what(), explain(request, lookup));
    }
  }
}

FoundBinary BinaryCache::find_on_server(const BinaryRequest& request) {
  RemoteLookup lookup(remote_, request.wanted(), request.batch, false);
  const std::optional<Fetched> fetched = lookup.wait([&] { throw_if_stopped(request.policy); });
  if (lookup.has_failed()) {
    fail(ErrorCode::remote_failed, "{}", lookup.explain());
  }
  return fetched ? FoundBinary{FoundBinary::Origin::remote, fetched->hit.binary, fetched->hit.target}
                 : FoundBinary();
}

/// Takes the key's locks, so that one thread of one process fetches or compiles the binary.
FoundBinary BinaryCache::make_once(const BinaryRequest& request, bool asks_remote) {
  const cache::Key key = request.gpu_target.compiler != nullptr
                             ? request.gpu_target.key_for(request.inputs.hash)
                             : key_of_fetched(request.inputs, request.gpu_target);
  KeyState& state = [&]() -> KeyState& {
    const std::scoped_lock lock(mutex_);
    return keys_[key.path()];
  }();

  // Wait for this runtime's other threads, which may have got it meanwhile.
  const unsigned earlier_misses = state.remote_misses;
  std::unique_lock thread_lock(state.mutex, std::defer_lock);
  while (!thread_lock.try_lock_for(std::chrono::milliseconds(10))) {
    throw_if_cancelled(request.policy);
  }
  if (FoundBinary found = find_in_memory(request); found.binary) {
    return found;
  }
  if (state.rejection) {
    std::rethrow_exception(state.rejection);
  }
  if (state.remote_misses != earlier_misses && !may_compile(request)) {
    std::rethrow_exception(state.remote_miss);
  }

  // Wait for other processes, which may have published it meanwhile.
  auto process_lock = state.unpublished ? nullptr : disk_.writable().lock_for(key);
  if (process_lock && !process_lock->try_lock()) {
    if (request.policy.skips_locked) {
      return {};
    }
    wait_for(*process_lock, request);
  }
  const Lookup own = request.policy.lookup == Lookup::signable ? Lookup::signable : Lookup::writable;
  if (FoundBinary found = find_on_disk(request, own); found.binary) {
    return found;
  }
  if (!asks_remote || state.unpublished) {
    require_may_compile(request, nullptr);
    return make(request, state, nullptr);
  }

  // A push needs the server anyway, and so waits for it in full. Other processes must not queue behind such
  // a wait, unless it is short.
  const bool waits_in_full = !may_compile(request) || own == Lookup::signable;
  const auto start = std::chrono::steady_clock::now();
  const auto on_wait = [&] {
    throw_if_stopped(request.policy);
    if (waits_in_full && std::chrono::steady_clock::now() - start > options_.remote.wait / 10) {
      process_lock.reset();
    }
  };
  RemoteLookup lookup(remote_, request.wanted(), request.batch, !waits_in_full);
  if (const std::optional<Fetched> fetched = lookup.wait(on_wait)) {
    return keep_fetched(request, *fetched);
  }
  try {
    require_may_compile(request, &lookup);
  } catch (const Error&) {
    // The threads that have queued meanwhile share this answer. Else each would wait for the server in turn.
    state.remote_miss = std::current_exception();
    ++state.remote_misses;
    throw;
  }
  return make(request, state, &lookup);
}

/// Compiles, validates and publishes the binary, unless the `lookup` finds it first.
FoundBinary BinaryCache::make(const BinaryRequest& request, KeyState& state, RemoteLookup* lookup) {
  const bool is_for_launch = request.policy.miss == CachePolicy::Miss::as_configured;
  if (is_for_launch && options_.on_miss == OnMiss::warn) {
    logger_.write(LogLevel::warn, "compiling, because {}", explain(request, lookup));
  }

  // A binary that one caller's validator refused, or that the disk did not take, is kept for the next caller.
  if (!state.unpublished) {
    compile::Job job = request.inputs.job(request.gpu_target.target);
    if (!add_objects(request, job)) {
      return {};
    }
    if (const std::optional<Fetched> fetched = compile(request, job, state, lookup)) {
      return keep_fetched(request, *fetched);
    }
  }
  FoundBinary compiled{FoundBinary::Origin::compiler, state.unpublished, request.gpu_target.target};
  const compile::Compiled& binary = *compiled.binary;
  request.validate(binary);

  const auto microseconds = static_cast<std::uint64_t>(state.compile_time.count() * 1e6);
  const RemoteNote note =
      remote_.is_usable() ? RemoteNote{request.inputs.request(), microseconds} : RemoteNote();
  if (write_to_disk(request.policy,
                    [&] { disk_.publish(request.inputs, request.gpu_target, binary, note); })) {
    state.unpublished = nullptr;
  }
  if (lookup != nullptr && is_for_launch && options_.remote.signing_key) {
    remote_.push_later({Provenance::of(request.inputs), binary.dependencies, binary, note},
                       request.gpu_target, lookup->has_met_bad_object());
  }
  return keep_in_memory(request, std::move(compiled));
}

FoundBinary BinaryCache::keep_fetched(const BinaryRequest& request, const Fetched& fetched) {
  write_to_disk(request.policy, [&] { remote_.keep(request.wanted(), fetched); });
  return keep_in_memory(request, {FoundBinary::Origin::remote, fetched.hit.binary, fetched.hit.target});
}

/// The wait is bounded, because the lock's holder may have been stopped.
void BinaryCache::wait_for(platform::ProcessLock& lock, const BinaryRequest& request) {
  const Counters::Timer timer(counters_, &RuntimeCounters::wait_time);
  std::minstd_rand random(std::random_device{}());  // two that came at once must not try again at once
  while (timer.elapsed() < options_.lock_wait) {
    throw_if_stopped(request.policy);
    std::this_thread::sleep_for(std::chrono::microseconds(500 + random() % 5000));
    if (lock.try_lock()) {
      return;
    }
  }
  logger_.write(LogLevel::info, "gave up waiting for another process to compile {}",
                request.inputs.job(request.gpu_target.target).describe());
}

/// Gets the objects of a link, and returns false if the policy skipped one. Each is an entry of its own, so
/// that linking it with another source does not compile it again.
bool BinaryCache::add_objects(const BinaryRequest& request, compile::Job& job) {
  CachePolicy policy = request.policy;
  policy.lookup =
      remote_.is_usable() ? Lookup::signable : Lookup::writable;  // The link may come to be signed.
  policy.uses_remote = false;
  policy.miss = CachePolicy::Miss::compile;

  for (const CompileInputs& object : request.inputs.objects) {
    if (!object.tree().image.empty()) {
      job.objects.push_back(
          compile::Object::of_image(object.tree().files.front().origin, object.tree().image));
      continue;
    }

    FoundBinary found = get({object, request.gpu_target, request.entry_source, policy, [](const Binary&) {}});
    if (!found.binary) {
      return false;
    }
    job.objects.push_back({object.tree().files.front().origin, std::move(found.binary)});
  }
  return true;
}

/// Leaves the binary, or the error in its source, in `state`. A compile that is queued or runs in a worker is
/// instead given up for an object that the `lookup` finds meanwhile, which is then returned.
std::optional<Fetched> BinaryCache::compile(const BinaryRequest& request, const compile::Job& job,
                                            KeyState& state, RemoteLookup* lookup) {
  compile::Compiler& compiler = *request.gpu_target.compiler;
  std::optional<Fetched> fetched;
  const auto on_wait = [&] {
    throw_if_stopped(request.policy);
    if (fetched = lookup != nullptr ? lookup->poll() : std::nullopt; fetched) {
      fail(ErrorCode::cancelled, "the remote cache was quicker");
    }
  };
  const auto run = [&] {
    const cuda::ProfilerRange range("compile " + job.describe());
    counters_.count(&RuntimeCounters::compiles);
    const Counters::Timer timer(counters_, &RuntimeCounters::compile_time);
    state.unpublished = std::make_shared<const compile::Compiled>(
        options_.isolation ? workers_.compile(job, compiler.files(), *options_.isolation, on_wait)
                           : compiler.compile(job));
    state.compile_time = timer.elapsed();
  };

  try {
    require_open(request.policy);
    if (request.policy.is_preload) {
      run();  // A preload has passed a limiter of its own, and delays the exit already.
    } else {
      const auto run_before_exit = [&] {
        const platform::ExitDelay delay;
        run();
      };
      limiter_.run(run_before_exit, on_wait);
    }
  } catch (const Error& error) {
    if (fetched) {
      return fetched;
    }
    if (error.code() == ErrorCode::compile_failed || error.code() == ErrorCode::unknown_kernel) {
      state.rejection = std::current_exception();
    }
    throw;
  }

  const std::string& warnings = state.unpublished->warnings;
  logger_.write(compile::reports_lost_speed(warnings) ? LogLevel::warn : LogLevel::info,
                "compiled {} in {:.0f} ms{}{}", job.describe(), state.compile_time.count() * 1e3,
                warnings.empty() ? "" : "\n", warnings);
  if (lookup != nullptr) {
    lookup->note_compile(state.compile_time);
  }
  return std::nullopt;
}

/// Returns whether the writable cache took what `write` gave it.
bool BinaryCache::write_to_disk(const CachePolicy& policy, const std::function<void()>& write) {
  if (!policy.must_publish && !disk_.writable().is_on()) {
    return false;
  }

  try {
    write();
    return true;
  } catch (const Error& error) {
    if (policy.must_publish) {
      throw;
    }
    if (!has_warned_of_disk_.test_and_set()) {
      logger_.write(LogLevel::warn, "{}. Until then, kernels are compiled again in every process",
                    error.what());
    }
    return false;
  }
}

void BinaryCache::require_open(const CachePolicy& policy) const {
  (policy.is_preload ? preload_limiter_ : limiter_).require_open();
}

/// `keep_waiting` is for the host's own threads. A preload is cancelled through its handle.
void BinaryCache::throw_if_cancelled(const CachePolicy& policy) const {
  if (options_.keep_waiting && !policy.is_preload && !options_.keep_waiting()) {
    fail(ErrorCode::cancelled, "the wait for a compile was cancelled");
  }
}

void BinaryCache::throw_if_stopped(const CachePolicy& policy) const {
  require_open(policy);
  throw_if_cancelled(policy);
}

void BinaryCache::drop_unshared(const std::set<std::shared_ptr<LoadedBinary>>& binaries) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(memory_, [&](const auto& entry) {
    // The two holders of an unshared binary are this map and the caller's set.
    return binaries.contains(entry.second.loaded) && entry.second.loaded.use_count() == 2;
  });
}

void BinaryCache::drain() {
  preload_limiter_.close();
  limiter_.drain();
  remote_.drop_uploads();
}

void BinaryCache::shut_down() {
  preload_limiter_.close();
  limiter_.close();
  remote_.drop_uploads();
}

}  // namespace kiln::detail
