// Moves ranges between an open file and device memory, by either route.
#pragma once

#include <span>
#include <string>

#include <kiln/ops/define/call.hpp>
#include <kiln/storage.hpp>

#include "platform/descriptor.hpp"

namespace kiln::storage {

/// The buffered route moves so many bytes at a time.
inline constexpr std::size_t part_bytes = std::size_t{2} << 20U;

struct OpenFile {
  const platform::Descriptor& descriptor;
  std::string name;  ///< for messages
  StorageRoute route = StorageRoute::automatic;
};

/// These run after the work in the call's stream, and move every byte or throw.
void read_ranges(const ops::Call& call, const OpenFile& file, std::span<const FileRange<void>> ranges);
void write_ranges(const ops::Call& call, const OpenFile& file, std::span<const FileRange<const void>> ranges);

/// Throws `system_failed` if there is an `error`. `verb` is "read" or "write".
void check_file(std::error_code error, std::string_view verb, std::string_view name);

}  // namespace kiln::storage
