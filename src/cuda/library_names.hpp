// The file names of NVIDIA's libraries. A new CUDA major version or platform is added here alone.
#pragma once

#include <array>
#include <string_view>

namespace kiln::cuda {

inline constexpr const char* driver_file = "libcuda.so.1";
inline constexpr const char* nccl_file = "libnccl.so.2";

/// What one CUDA major version calls its files. The unversioned names are never used: runtime-only packages
/// lack them, and where they exist they may belong to another installation.
struct LibraryNames {
  int major;
  std::string_view nvrtc;
  std::string_view nvrtc_builtins;   ///< the minor version follows
  std::string_view nvrtc_wheel_dir;  ///< within site-packages
  std::string_view nvjitlink;
  std::string_view cublaslt;
};

/// Newest first, which is the order of preference within one place.
inline constexpr std::array<LibraryNames, 2> library_names = {{
    {13, "libnvrtc.so.13", "libnvrtc-builtins.so.13.", "nvidia/cu13/lib", "libnvJitLink.so.13",
     "libcublasLt.so.13"},
    {12, "libnvrtc.so.12", "libnvrtc-builtins.so.12.", "nvidia/cuda_nvrtc/lib", "libnvJitLink.so.12",
     "libcublasLt.so.12"},
}};

/// What all of a library's names start with.
inline constexpr std::string_view nvrtc_stem = "libnvrtc.so.";
inline constexpr std::string_view cublaslt_stem = "libcublasLt.so.";

}  // namespace kiln::cuda
