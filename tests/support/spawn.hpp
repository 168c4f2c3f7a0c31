// The part of Process that differs between the systems.
#pragma once

#include <functional>
#include <optional>

#include "support/process.hpp"

namespace kiln::test {

struct Spawned {
  int id;
  std::function<std::optional<int>()> poll;  ///< its status, once it has ended
};

/// Its standard streams are the files "in", "out" and "err" of `own`.
Spawned spawn(const Command& command, const Scratch& own);

/// Makes a process look for the driver in `directory` first.
Environment with_libraries_from(const fs::path& directory, Environment environment);

}  // namespace kiln::test
