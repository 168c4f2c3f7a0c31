// The file names of NVIDIA's libraries. A new CUDA major version or platform is added here alone.
#pragma once

#include <array>
#include <string_view>

namespace kiln::cuda {

/// Holds what one CUDA major version calls its files. The unversioned names are never used: runtime-only
/// packages lack them, and where they exist they may belong to another installation.
struct LibraryNames {
  int major;
  std::string_view nvrtc;
  std::string_view nvrtc_builtins;   ///< the minor version follows, and then `builtins_suffix`
  std::string_view nvrtc_wheel_dir;  ///< within site-packages
  std::string_view nvjitlink;
  std::string_view cublaslt;
};

inline constexpr const char* cufile_file = "libcufile.so.0";

// `library_names` has the newest first, which is the order of preference within one directory. A stem is what
// all of a library's names start with.
#ifdef _WIN32

inline constexpr const char* driver_file = "nvcuda.dll";
inline constexpr const char* nccl_file = "nccl.dll";

inline constexpr std::array<LibraryNames, 2> library_names = {{
    {13, "nvrtc64_130_0.dll", "nvrtc-builtins64_13", "nvidia/cu13/bin/x86_64", "nvJitLink_130_0.dll",
     "cublasLt64_13.dll"},
    {12, "nvrtc64_120_0.dll", "nvrtc-builtins64_12", "nvidia/cuda_nvrtc/bin", "nvJitLink_120_0.dll",
     "cublasLt64_12.dll"},
}};

inline constexpr std::string_view builtins_suffix = ".dll";
inline constexpr std::string_view nvrtc_stem = "nvrtc64_";
inline constexpr std::string_view cublaslt_stem = "cublasLt64_";
inline constexpr std::array<std::string_view, 2> toolkit_library_dirs = {"bin/x64", "bin"};

#else

inline constexpr const char* driver_file = "libcuda.so.1";
inline constexpr const char* nccl_file = "libnccl.so.2";

inline constexpr std::array<LibraryNames, 2> library_names = {{
    {13, "libnvrtc.so.13", "libnvrtc-builtins.so.13.", "nvidia/cu13/lib", "libnvJitLink.so.13",
     "libcublasLt.so.13"},
    {12, "libnvrtc.so.12", "libnvrtc-builtins.so.12.", "nvidia/cuda_nvrtc/lib", "libnvJitLink.so.12",
     "libcublasLt.so.12"},
}};

inline constexpr std::string_view builtins_suffix;
inline constexpr std::string_view nvrtc_stem = "libnvrtc.so.";
inline constexpr std::string_view cublaslt_stem = "libcublasLt.so.";
inline constexpr std::array<std::string_view, 2> toolkit_library_dirs = {"lib64", "lib"};

#endif

}  // namespace kiln::cuda
