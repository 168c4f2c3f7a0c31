/// @file
/// Moving bytes between files and device memory. <kiln/ops/storage.hpp> does so for tensors.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

#include <kiln/export.hpp>
#include <kiln/stream.hpp>

namespace kiln {

/// The way that bytes take between a file and the GPU.
enum class StorageRoute : std::uint8_t {
  automatic,  ///< is direct where the driver of GPUDirect Storage and the file system allow, and else
              ///< buffered
  direct,     ///< through cuFile, past the page cache. It is an error where that cannot be had
  buffered,   ///< through pinned buffers, on several threads, so that file access and copies overlap
};

/// Pairs some bytes of a file with device memory. Neither need be aligned.
template <class Void>
struct FileRange {
  std::uint64_t offset;  ///< in the file
  Void* data;            ///< on the device
  std::size_t bytes;     ///< how many there are
};

/// Fills device memory from a file. It runs after the work queued in `stream`, and waits until it has
/// finished. A file that is too short is refused before anything is read. After another error, ranges may be
/// partly written.
KILN_API void read_to_device(Runtime& runtime, const std::filesystem::path& path,
                             std::span<const FileRange<void>> ranges,
                             StorageRoute route = StorageRoute::automatic, StreamRef stream = {});

/// How write_from_device() works.
struct FileWriteOptions {
  bool truncate = false;  ///< drops all that the file had. Otherwise the bytes outside the ranges stay
  StorageRoute route = StorageRoute::automatic;
};

/// Writes device memory to ranges of a file, which must not overlap. Bytes that were never written are zeros.
/// It runs after the work queued in `stream`.
///
/// It writes a new file, which replaces the old one once it is whole and on the disk. So an error or a crash
/// leaves the old file as it was, and each call copies the bytes that stay: give one call all ranges.
KILN_API void write_from_device(Runtime& runtime, const std::filesystem::path& path,
                                std::span<const FileRange<const void>> ranges,
                                const FileWriteOptions& options = {}, StreamRef stream = {});

}  // namespace kiln
