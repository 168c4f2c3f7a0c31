// What goes into a binary and cannot be in its key, because a lookup must work without a toolkit or cannot
// know it before the compile. It is stored with the binary, and checked on a hit.
#pragma once

#include <string>
#include <vector>

#include <kiln/binary.hpp>

#include "compile/toolkit/snapshot.hpp"

namespace kiln::compile {

struct Dependencies {
  std::string toolkit_version = {};  ///< of its headers, if any were used; only for messages
  std::string linker = {};           ///< the build of nvJitLink, if that was used

  /// This names the system that compiled the binary. An entry of kiln 0.1.0 leaves it and the later fields
  /// empty.
  std::string system = {};

  std::string builtins = {};     ///< the build of NVRTC's library of built-ins
  std::string preparation = {};  ///< the `preparation_digest` of the kiln that compiled it
  std::vector<ToolkitSnapshot> toolkit_snapshots = {};  ///< one for each source that reached the toolkit

  bool operator==(const Dependencies&) const = default;
};

struct Compiled : Binary {
  Dependencies dependencies = {};
};

}  // namespace kiln::compile
