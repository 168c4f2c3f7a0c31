#include "runtime/binaries.hpp"

#include <chrono>
#include <utility>

#include "core/fail.hpp"
#include "platform/process.hpp"
#include "runtime/binary_record.hpp"

namespace kiln::detail {

Binaries::Binaries(const Settings& settings, Logger& logger)
    : logger_(logger),
      store_(settings.cache_dir),
      gate_(settings.compile_jobs),
      process_gate_(CompileGate::of_process()) {}

std::shared_ptr<SharedBinary> Binaries::get(const BinaryRequest& request) {
  Slot& slot = slot_for(request.key);
  const std::scoped_lock lock(slot.mutex);

  if (slot.binary) {
    count(&RuntimeCounters::memory_hits);
  } else if (auto stored = read(request)) {
    slot.binary = std::make_shared<SharedBinary>(std::move(*stored));
  } else {
    slot.binary = std::make_shared<SharedBinary>(compile(request, slot));
    slot.awaits_publishing = true;
  }

  request.accept(slot.binary->binary());

  if (std::exchange(slot.awaits_publishing, false)) {
    try {
      publish(request, slot.binary->binary());
    } catch (const Error& error) {
      if (!warned_of_cache_.test_and_set()) {
        logger_.write(LogLevel::warn, "{}. Until then, kernels are compiled again in every process",
                      error.what());
      }
    }
  }
  return slot.binary;
}

Binaries::Warmed Binaries::warm(const BinaryRequest& request, bool may_compile) {
  Slot& slot = slot_for(request.key);
  const std::scoped_lock lock(slot.mutex);

  if (auto stored = read(request)) {
    request.accept(*stored);
    return {WarmOutcome::cached, std::make_shared<const Binary>(std::move(*stored))};
  }
  if (!may_compile) {
    return {WarmOutcome::missing, nullptr};
  }

  auto binary = std::make_shared<const Binary>(slot.binary ? slot.binary->binary() : compile(request, slot));
  request.accept(*binary);
  publish(request, *binary);
  return {WarmOutcome::compiled, std::move(binary)};
}

void Binaries::drop_unshared(const std::set<std::shared_ptr<SharedBinary>>& binaries) {
  const std::scoped_lock lock(mutex_);
  for (auto& [path, slot] : slots_) {
    // A busy slot's binary is about to be shared. The two holders are the slot and the caller's set.
    const std::unique_lock idle(slot.mutex, std::try_to_lock);
    if (idle && binaries.contains(slot.binary) && slot.binary.use_count() == 2) {
      slot.binary = nullptr;
    }
  }
}

RuntimeCounters Binaries::counters() const {
  const std::scoped_lock lock(mutex_);
  return counters_;
}

Binaries::Slot& Binaries::slot_for(const cache::Key& key) {
  CompileGate::require_whole_process();
  const std::scoped_lock lock(mutex_);
  return slots_[key.path()];
}

std::optional<Binary> Binaries::read(const BinaryRequest& request) {
  const auto payload = store_.read(request.key);
  auto record = payload ? decode_record(*payload) : std::nullopt;
  if (!record) {
    return std::nullopt;
  }

  const std::string toolkit = request.compiler.toolkit_version_for(request.job.tree);
  if (!toolkit.empty() && toolkit != record->toolkit) {
    return std::nullopt;
  }

  count(&RuntimeCounters::disk_hits);
  logger_.write(LogLevel::debug, "found {} in {}", request.job.describe(), request.key.path());
  return std::move(record->binary);
}

Binary Binaries::compile(const BinaryRequest& request, Slot& slot) {
  if (slot.rejection) {
    std::rethrow_exception(slot.rejection);
  }

  Binary binary;
  std::chrono::duration<double> elapsed{};
  const auto compile_or_reject = [&] {
    const auto start = std::chrono::steady_clock::now();
    try {
      binary = request.compiler.compile(request.job);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::compile_failed && error.code() != ErrorCode::unknown_kernel) {
        throw;
      }
      slot.rejection = std::current_exception();
    }
    elapsed = std::chrono::steady_clock::now() - start;
  };
  gate_.run([&] {
    process_gate_.run([&] { platform::run_on_own_stack(compile::Compiler::stack_bytes, compile_or_reject); });
  });

  count(&RuntimeCounters::compiles, elapsed);
  if (slot.rejection) {
    std::rethrow_exception(slot.rejection);
  }
  logger_.write(LogLevel::info, "compiled {} in {:.0f} ms{}{}", request.job.describe(), elapsed.count() * 1e3,
                binary.warnings.empty() ? "" : "\n", binary.warnings);
  return binary;
}

void Binaries::publish(const BinaryRequest& request, const Binary& binary) const {
  store_.write(request.key, encode_record(binary, request.compiler.toolkit_version_for(request.job.tree)));
}

void Binaries::count(std::uint64_t RuntimeCounters::* counter, std::chrono::duration<double> compile_time) {
  const std::scoped_lock lock(mutex_);
  ++(counters_.*counter);
  counters_.compile_time += compile_time;
}

}  // namespace kiln::detail
