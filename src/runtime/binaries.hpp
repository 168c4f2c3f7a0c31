#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include <kiln/runtime.hpp>
#include <kiln/warm.hpp>

#include "cache/store.hpp"
#include "compile/compiler.hpp"
#include "core/logger.hpp"
#include "runtime/compile_gate.hpp"
#include "runtime/settings.hpp"
#include "runtime/shared_binary.hpp"

namespace kiln::detail {

struct BinaryRequest {
  compile::Compiler& compiler;
  compile::Job job;
  cache::Key key;

  /// Throws if the binary is not what the caller meant. It is asked before publishing, so that a wrong kernel
  /// name or signature leaves the cache as it was.
  std::function<void(const Binary&)> accept;
};

/// Serves binaries: memory -> cache directory -> compile -> publish. Requests for one key wait for one
/// compile, and requests for others do not wait for it.
class Binaries {
 public:
  Binaries(const Settings& settings, Logger& logger);

  /// For a launch, which a fault of the cache never fails.
  std::shared_ptr<SharedBinary> get(const BinaryRequest& request);

  struct Warmed {
    WarmOutcome outcome;
    std::shared_ptr<const Binary> binary;
  };

  /// For warming, where only what is on disk counts and a fault of the cache is an error.
  Warmed warm(const BinaryRequest& request, bool may_compile);

  /// Forgets those of `binaries` that no one else holds, so that they are unloaded along with that set.
  void drop_unshared(const std::set<std::shared_ptr<SharedBinary>>& binaries);

  [[nodiscard]] const cache::Store& store() const { return store_; }
  [[nodiscard]] CompileGate& gate() { return gate_; }
  [[nodiscard]] RuntimeCounters counters() const;

 private:
  struct Slot {
    std::mutex mutex;  ///< held for the whole of a request
    std::shared_ptr<SharedBinary> binary;
    bool awaits_publishing = false;
    std::exception_ptr rejection;  ///< the compiler's verdict on the source, which would not change
  };

  Slot& slot_for(const cache::Key& key);
  std::optional<Binary> read(const BinaryRequest& request);
  Binary compile(const BinaryRequest& request, Slot& slot);
  void publish(const BinaryRequest& request, const Binary& binary) const;
  void count(std::uint64_t RuntimeCounters::* counter, std::chrono::duration<double> compile_time = {});

  Logger& logger_;
  cache::Store store_;
  CompileGate gate_;
  CompileGate& process_gate_;
  std::atomic_flag warned_of_cache_;

  mutable std::mutex mutex_;  // guards what follows, and is never held while waiting
  std::map<std::string, Slot> slots_;
  RuntimeCounters counters_;
};

}  // namespace kiln::detail
