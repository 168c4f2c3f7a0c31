#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "core/logger.hpp"
#include "core/mutex.hpp"
#include "device/counters.hpp"
#include "jit/binary_record.hpp"
#include "jit/hit_checks.hpp"

namespace kiln::detail {

/// Where a request looks for its binary.
enum class Lookup {
  everywhere,  ///< in memory, the prebuilt directories and the writable cache
  writable,    ///< only among what the installed compiler has put into the writable cache
  check,       ///< in the prebuilt directories or, without any, in the writable cache. It writes nothing
  signable,    ///< like `writable`, but only among what a push may upload under its own key
  remote,      ///< only on the server of the remote cache. It writes nothing
};

/// The prebuilt directories and the writable cache. A lookup takes no file lock, and its time does not depend
/// on the number of entries. Thread-safe.
class DiskCache {
 public:
  struct Hit {
    std::shared_ptr<const compile::Compiled> binary;
    compile::Target target;
  };

  DiskCache(cache::Store writable, const std::vector<std::filesystem::path>& prebuilt, Logger& logger,
            Counters& counters);

  [[nodiscard]] const cache::Store& writable() const { return writable_; }
  [[nodiscard]] const std::vector<cache::Store>& prebuilt() const { return prebuilt_; }

  /// Returns the binary that suits the GPU best. Prebuilt directories come before the writable cache.
  std::optional<Hit> find(const CompileInputs& inputs, const GpuTarget& gpu_target, Lookup lookup);

  /// Throws if the writable cache does not take the binary.
  void publish(const CompileInputs& inputs, const GpuTarget& gpu_target, const compile::Compiled& binary,
               const RemoteNote& note);

  /// Returns whether the writable cache still has the file that `publish` wrote.
  [[nodiscard]] bool is_published(const CompileInputs& inputs, const GpuTarget& gpu_target) const;

  /// Returns the caches that `lookup` reads, in its order.
  [[nodiscard]] std::vector<const cache::Store*> stores_for(Lookup lookup) const;

  /// Lists every target directory that may be read now.
  [[nodiscard]] std::vector<CacheLocation> list_locations() const;

 private:
  [[nodiscard]] bool reads_writable(Lookup lookup) const;

  using Locations = std::shared_ptr<const std::vector<CacheLocation>>;

  Locations known_locations(bool refresh);
  std::optional<Hit> read(const CacheLocation& location, const CompileInputs& inputs,
                          const GpuTarget& gpu_target, Lookup lookup);

  cache::Store writable_;
  std::vector<cache::Store> prebuilt_;
  Logger& logger_;
  Counters& counters_;

  Mutex mutex_;
  Locations locations_;
};

}  // namespace kiln::detail
