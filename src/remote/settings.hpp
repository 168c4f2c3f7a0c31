#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>

#include "remote/server.hpp"

namespace kiln::remote {

using Seconds = std::chrono::duration<double>;

/// Holds `RemoteOptions`, completed from the environment. All paths are absolute.
struct Settings {
  std::optional<Server> server = {};
  std::string keys = {};                 ///< as given
  std::filesystem::path keys_file = {};  ///< what `keys` means if it names a file
  std::optional<std::filesystem::path> signing_key = {};
  Seconds wait = {};
  Seconds timeout = {};

  /// Without a server, keys still serve for the objects that were fetched earlier.
  [[nodiscard]] bool has_keys() const { return !keys.empty() || signing_key; }
};

}  // namespace kiln::remote
