/// @file
/// Scratch memory and status bits, which several families of operations share.
///
/// An operation cannot refuse bad data in device memory without waiting for the device, so it writes NaN to
/// the results that the bad data affects. Given a `status` word in device memory, the operation skips the bad
/// data instead and sets a status bit. Only the caller clears the word.
#pragma once

#include <cstddef>
#include <cstdint>

namespace kiln::ops {

/// What an operation does with a tensor or a list. `update` reads and writes it.
enum class Use : std::uint8_t { read, write, update };

/// Scratch memory on the device, aligned to 16 bytes, that nothing else uses until the operation has run. An
/// operation that is given no workspace takes its scratch memory from the runtime's stream-ordered allocator.
struct Workspace {
  void* data = nullptr;
  std::size_t bytes = 0;
};

/// The status bit for a label that is out of range.
inline constexpr std::int32_t status_bad_label = 1;

/// The status bit for a bad offset into packed sequences.
inline constexpr std::int32_t status_bad_offset = 2;

/// The status bit for a bad sequence length.
inline constexpr std::int32_t status_bad_length = 4;

/// The status bit for an index that is out of range.
inline constexpr std::int32_t status_bad_index = 8;

/// The status bit for logits from which no token can be drawn.
inline constexpr std::int32_t status_bad_logits = 16;

}  // namespace kiln::ops
