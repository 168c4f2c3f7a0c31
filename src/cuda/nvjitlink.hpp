#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "cuda/versions.hpp"

namespace kiln::cuda {

/// These are the values of nvJitLinkInputType.
enum class LinkInput : std::uint8_t { cubin = 1, ptx, lto_object, fatbin, object, library };

struct LinkRequest {
  struct Object {
    std::string name;
    std::string_view bytes;  ///< followed by a null, if it is PTX
    LinkInput kind;
  };

  std::vector<Object> objects;
  std::vector<std::string> options;
};

struct LinkOutput {
  bool accepted = false;
  std::string log;
  std::string image;  ///< PTX with the option "-ptx", and otherwise a cubin
};

/// A loaded nvJitLink. Its few functions are declared here, so that building kiln does not need its header.
class NvJitLink {
 public:
  /// Throws unless the library is new enough for what that NVRTC makes.
  NvJitLink(const std::filesystem::path& file, Version nvrtc);

  /// Links on the calling thread, which needs a large stack.
  [[nodiscard]] LinkOutput link(const LinkRequest& request) const;

 private:
  using Handle = struct Job*;

  /// Holds the two functions that fetch one kind of output.
  struct Getter {
    int (*size)(Handle, std::size_t*);
    int (*bytes)(Handle, char*);

    [[nodiscard]] std::string read(Handle handle) const;
  };

  int (*create_)(Handle*, std::uint32_t, const char**);
  int (*destroy_)(Handle*);
  int (*add_data_)(Handle, int, const void*, std::size_t, const char*);
  int (*complete_)(Handle);
  Getter cubin_;
  Getter ptx_;
  Getter errors_;
  Getter notes_;
  bool has_cache_;
};

}  // namespace kiln::cuda
