#pragma once

#include <string>
#include <vector>

#include <nvrtc.h>

#include "cuda/nvrtc_search.hpp"
#include "cuda/versions.hpp"

namespace kiln::cuda {

/// Lists the functions that kiln calls. All are in every NVRTC since 12.0.
#define KILN_NVRTC_FUNCTIONS(X) \
  X(nvrtcVersion)               \
  X(nvrtcGetErrorString)        \
  X(nvrtcGetNumSupportedArchs)  \
  X(nvrtcGetSupportedArchs)     \
  X(nvrtcCreateProgram)         \
  X(nvrtcDestroyProgram)        \
  X(nvrtcAddNameExpression)     \
  X(nvrtcCompileProgram)        \
  X(nvrtcGetLoweredName)        \
  X(nvrtcGetProgramLogSize)     \
  X(nvrtcGetProgramLog)         \
  X(nvrtcGetPTXSize)            \
  X(nvrtcGetPTX)                \
  X(nvrtcGetCUBINSize)          \
  X(nvrtcGetCUBIN)              \
  X(nvrtcGetLTOIRSize)          \
  X(nvrtcGetLTOIR)

struct NvrtcFunctions {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a declarator
#define KILN_DECLARE(name) decltype(&::name) name = nullptr;
  KILN_NVRTC_FUNCTIONS(KILN_DECLARE)
#undef KILN_DECLARE

  /// These came with precompiled headers in NVRTC 12.8, and are null before.
  nvrtcResult (*get_pch_heap_size)(std::size_t*) = nullptr;
  nvrtcResult (*set_pch_heap_size)(std::size_t) = nullptr;
};

/// Loads the library that a search found, and checks that it is the one that its files described.
NvrtcFunctions load_nvrtc(const NvrtcFiles& files);

struct NvrtcRequest {
  struct File {
    const char* name;
    const char* text;
  };

  File source;
  std::vector<File> headers;
  std::vector<std::string> options;
  std::vector<std::string> name_expressions;
};

struct NvrtcOutput {
  bool accepted = false;  ///< false if the source or an option is at fault; then only the log is set
  std::string log;
  std::string ptx;
  std::string cubin;                 ///< empty for a `compute_` target
  std::string lto_object;            ///< in place of both, if the options ask for it
  std::vector<std::string> symbols;  ///< one per name expression
};

/// Compiles on the calling thread, which needs a large stack. Throws only if NVRTC itself fails.
NvrtcOutput run_nvrtc(const NvrtcFunctions& nvrtc, const NvrtcRequest& request);

std::vector<Capability> supported_capabilities(const NvrtcFunctions& nvrtc);

}  // namespace kiln::cuda
