#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "jit/disk_cache.hpp"
#include "remote/keys.hpp"

namespace kiln::detail {

/// The binary that a request is for, and what decides whether an object may serve it.
struct Wanted {
  const CompileInputs& inputs;
  const GpuTarget& gpu_target;
  Lookup lookup;
};

/// An object of a remote cache that has passed every check.
struct Fetched {
  DiskCache::Hit hit;
  std::string object;
  remote::Seconds compile_time;  ///< on the machine that pushed it
};

/// Says why an object does not serve.
struct Objection {
  std::string reason;
  bool is_rejection = false;  ///< it was altered or is a stranger's, and not merely stale
};

/// Checks the signature of an object, then that it is for this very request, and only then reads its binary.
/// Last come the checks of an entry in a prebuilt directory. It returns the binary, or else sets `objection`.
std::optional<Fetched> examine(std::string_view object, const Wanted& wanted, const remote::Keyring& keyring,
                               Objection& objection);

/// Returns a binary that the installed compiler has made, as a signed object. Its `note` must have the
/// request.
std::string seal(const BinaryRecord& record, const GpuTarget& gpu_target, const remote::SecretKey& key);

}  // namespace kiln::detail
