// libFuzzer's entry point for the function of targets.hpp that KILN_FUZZ_TARGET names.
#include <cstddef>
#include <cstdint>

#include "fuzz/targets.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  kiln::fuzz::KILN_FUZZ_TARGET({reinterpret_cast<const char*>(data), size});
  return 0;
}
