#pragma once

#include <string>

#include "jit/disk_cache.hpp"
#include "jit/manifest_entry_source.hpp"

namespace kiln::detail {

/// Returns a message that says what was asked for, any fault of the caches, how their nearest entry differs,
/// and which command adds the binary. It searches the caches for up to a second. `of_remote` is a further
/// sentence, or empty.
std::string explain_miss(const DiskCache& disk, const CompileInputs& inputs, const GpuTarget& gpu_target,
                         const ManifestEntrySource& entry_source, const std::string& of_remote);

}  // namespace kiln::detail
