#include "remote/library.hpp"

#include "core/fail.hpp"

namespace kiln::remote {
namespace {

platform::SharedLibrary open_first(std::string_view name, std::initializer_list<const char*> files,
                                   std::string_view package) {
  std::string reason;
  for (const char* const file : files) {
    if (const auto library = platform::SharedLibrary::open(file, reason)) {
      return *library;
    }
  }
  fail(ErrorCode::no_library, "{} cannot be loaded ({}). Install it, as with `apt install {}`", name, reason,
       package);
}

}  // namespace

Library::Library(std::string_view name, std::initializer_list<const char*> files, std::string_view package)
    : name_(name), library_(open_first(name, files, package)) {}

void* Library::require(const char* function) const {
  void* const address = library_.find(function);
  if (address == nullptr) {
    fail(ErrorCode::no_library, "{} is too old, since it lacks {}. Install a newer one", name_, function);
  }
  return address;
}

}  // namespace kiln::remote
