// Spares each further instantiation of a large source the parsing of all its text.
#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <string>

#include "core/mutex.hpp"
#include "cuda/nvrtc.hpp"
#include "platform/descriptor.hpp"

namespace kiln::compile {

/// Keeps the last few sources as precompiled headers. NVRTC does not notice that a header has changed, so
/// each is kept under the digest of all that went into it. Its file has no name, so it is gone with the
/// process. Thread-safe.
class PrecompiledSources {
 public:
  /// Compiles a request through a precompiled header if that pays and works, and else as it is. `toolkit`
  /// must stand for the toolkit's headers, and the source has `tokens` tokens after preprocessing.
  cuda::NvrtcOutput compile(const cuda::NvrtcFunctions& nvrtc, cuda::NvrtcRequest request,
                            const std::string& toolkit, std::size_t tokens);

  void clear();

 private:
  struct Precompiled {
    std::string digest;
    platform::Descriptor file;  ///< which is not open if NVRTC made none
    std::string warnings;       ///< which a compile that uses the file does not repeat
  };

  std::shared_ptr<const Precompiled> find_or_make(const cuda::NvrtcFunctions& nvrtc,
                                                  const cuda::NvrtcRequest& request,
                                                  const std::string& digest, std::size_t tokens);

  Mutex mutex_;
  std::deque<std::shared_ptr<const Precompiled>> recent_;  // the latest first
};

}  // namespace kiln::compile
