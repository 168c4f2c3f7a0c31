// Finds the libraries that only some operations need.
#pragma once

#include <filesystem>
#include <optional>

#include "cuda/versions.hpp"

namespace kiln::cuda {

/// Returns what the `setting` names. Without one, it returns the first cuBLASLt that this driver can run in
/// the directories of the search path, or else beside the NVRTC in use. `nvrtc_setting` is KILN_NVRTC.
/// Throws, with the directories that were tried, if there is none.
std::filesystem::path find_cublaslt(const std::optional<std::filesystem::path>& setting,
                                    std::optional<Version> driver,
                                    const std::optional<std::filesystem::path>& nvrtc_setting = {});

/// Looks for NCCL as `find_cublaslt` does for cuBLASLt.
std::filesystem::path find_nccl(const std::optional<std::filesystem::path>& setting,
                                const std::optional<std::filesystem::path>& nvrtc_setting = {});

/// Looks for cuFile likewise.
std::filesystem::path find_cufile(const std::optional<std::filesystem::path>& setting,
                                  const std::optional<std::filesystem::path>& nvrtc_setting = {});

}  // namespace kiln::cuda
