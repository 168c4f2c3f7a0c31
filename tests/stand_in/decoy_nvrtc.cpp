// A library with NVRTC's name that must never be the one that compiles.
#include <cstdlib>

#include <nvrtc.h>

nvrtcResult nvrtcVersion(int* /*major*/, int* /*minor*/) {
  std::abort();
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram /*prog*/, int /*numOptions*/, const char* const* /*options*/) {
  std::abort();
}
