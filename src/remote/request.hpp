#pragma once

#include <memory>
#include <string>

#include "remote/object.hpp"

namespace kiln::remote {

/// A download or an upload of one object or pack.
struct Request {
  std::string name;  ///< a strong digest
  Format format = object_format;
  std::shared_ptr<const std::string> upload = {};  ///< the bytes, if it is an upload
  bool is_urgent = false;                          ///< it goes before all that are queued

  /// An upload waits so long, and may then be skipped if the server has an object of its name.
  Seconds delay = {};
  bool yields_to_existing = false;

  [[nodiscard]] bool is_pack() const { return format.magic == pack_format.magic; }
};

}  // namespace kiln::remote
