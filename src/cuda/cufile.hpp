// The few functions of cuFile that kiln calls. They are declared here, so that building needs no cuFile.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>

#include "platform/descriptor.hpp"

namespace kiln::cuda {

class CuFile {
 public:
  explicit CuFile(const std::filesystem::path& library);

  /// Says whether the kernel has the driver of GPUDirect Storage. Without it, cuFile only copies through the
  /// host.
  static bool has_driver();

  /// Holds a file that is registered with cuFile in the current context.
  class File {
   public:
    /// Throws if cuFile or the file system refuses. `name` is for messages.
    File(const CuFile& library, platform::Descriptor unbuffered, std::string name);
    File(const File&) = delete;
    File& operator=(const File&) = delete;
    ~File();

    /// These move all of the bytes, or throw.
    void read(std::uint64_t offset, void* data, std::size_t bytes) const;
    void write(std::uint64_t offset, const void* data, std::size_t bytes) const;

   private:
    template <class Move>
    void move_all(const char* verb, std::size_t bytes, Move move) const;

    const CuFile& library_;
    platform::Descriptor descriptor_;
    std::string name_;
    void* handle_ = nullptr;
  };

 private:
  struct Status {
    int error;
    int driver_error;
  };

  struct Description {
    int type;
    std::intptr_t descriptor;
    const void* operations;
  };

  Status (*register_)(void** handle, Description* description) = nullptr;
  void (*deregister_)(void* handle) = nullptr;
  std::ptrdiff_t (*read_)(void* handle, void* base, std::size_t bytes, std::int64_t file_offset,
                          std::int64_t base_offset) = nullptr;
  std::ptrdiff_t (*write_)(void* handle, const void* base, std::size_t bytes, std::int64_t file_offset,
                           std::int64_t base_offset) = nullptr;
};

}  // namespace kiln::cuda
