// The code that the loaders of NVRTC, nvJitLink, cuBLASLt, NCCL and cuFile share.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "platform/shared_library.hpp"

namespace kiln::cuda {

/// One of NVIDIA's libraries, opened from a file that a search has found.
class Library {
 public:
  enum class Kind {
    compiler,  ///< It is kept from changing the process, and its failures are `no_compiler` errors.
    optional,  ///< It is built on the driver, and its failures are `no_library` errors.
  };

  /// `mismatch` says what is wrong with a file that lacks a function, as in "is not NVRTC". `advice` ends
  /// every error's message.
  Library(Kind kind, std::filesystem::path file, std::string mismatch, std::string advice);

  /// Points `function` at the library's function of that name, or throws.
  template <class Function>
  void resolve(Function& function, const std::string& name) const {
    function = reinterpret_cast<Function>(require(name));
  }

  [[nodiscard]] bool has(const char* name) const { return library_.find(name) != nullptr; }

 private:
  [[nodiscard]] platform::SharedLibrary open() const;
  [[nodiscard]] void* require(const std::string& name) const;
  [[noreturn]] void fail_with(const std::string& problem) const;

  Kind kind_;
  std::filesystem::path file_;
  std::string mismatch_;
  std::string advice_;
  platform::SharedLibrary library_;
};

/// Returns pointers to `texts`, as the compilers take their options.
std::vector<const char*> c_strings(const std::vector<std::string>& texts);

/// Fetches a compiler's output through its pair of functions. `check` gets the result of each.
template <class Handle, class GetSize, class GetBytes, class Check>
std::string read_output(Handle handle, GetSize get_size, GetBytes get_bytes, const Check& check) {
  std::size_t size = 0;
  check(get_size(handle, &size));
  std::string bytes(size, '\0');
  if (size > 0) {
    check(get_bytes(handle, bytes.data()));
  }
  return bytes;
}

/// Drops the terminating null, which the compilers count in the size of a text.
std::string without_terminator(std::string text);

}  // namespace kiln::cuda
