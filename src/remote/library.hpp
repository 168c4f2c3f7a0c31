// Opens libcurl and libsodium, which kiln needs only with a remote cache and so does not link.
#pragma once

#include <initializer_list>
#include <string_view>

#include "platform/shared_library.hpp"

namespace kiln::remote {

class Library {
 public:
  /// Opens the first of `files` that the loader finds. Otherwise it throws, and names Debian's `package`.
  Library(std::string_view name, std::initializer_list<const char*> files, std::string_view package);

  /// Points `function` at the library's function of that name, or throws.
  template <class Function>
  void resolve(Function& function, const char* name) const {
    function = reinterpret_cast<Function>(require(name));
  }

 private:
  [[nodiscard]] void* require(const char* function) const;

  std::string_view name_;
  platform::SharedLibrary library_;
};

}  // namespace kiln::remote
