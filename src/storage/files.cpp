// Implements <kiln/storage.hpp>.
#include "platform/files.hpp"

#include <algorithm>
#include <limits>
#include <vector>

#include "core/fail.hpp"
#include "platform/paths.hpp"
#include "storage/transfer.hpp"

namespace kiln {
namespace {

template <class Void>
std::uint64_t end_of(const FileRange<Void>& range, const std::string& name) {
  constexpr std::uint64_t largest = std::numeric_limits<std::int64_t>::max();
  if (range.offset > largest || range.bytes > largest - range.offset) {
    fail(ErrorCode::invalid_argument, "{} bytes at the offset {} of {} lie past the end of any file",
         range.bytes, range.offset, name);
  }
  return range.offset + range.bytes;
}

/// Returns the ranges that have bytes, in the order of the file.
std::vector<FileRange<const void>> in_file_order(std::span<const FileRange<const void>> given,
                                                 const std::string& name) {
  std::vector<FileRange<const void>> ranges;
  std::ranges::copy_if(given, std::back_inserter(ranges),
                       [&](const auto& it) { return end_of(it, name) > it.offset; });
  std::ranges::sort(ranges, {}, &FileRange<const void>::offset);
  const auto overlap = std::ranges::adjacent_find(
      ranges, [&](const auto& first, const auto& second) { return end_of(first, name) > second.offset; });
  if (overlap != ranges.end()) {
    fail(ErrorCode::invalid_argument,
         "cannot write {}: what starts at the offset {} overlaps the {} bytes from {}", name,
         std::next(overlap)->offset, overlap->bytes, overlap->offset);
  }
  return ranges;
}

/// Copies what the file at `path` has outside the `ranges` to its `replacement`.
void keep_other_bytes(const std::filesystem::path& path, std::span<const FileRange<const void>> ranges,
                      const storage::OpenFile& replacement) {
  const auto old = platform::Descriptor::for_reading(path);
  if (old.open_error() == std::errc::no_such_file_or_directory) {
    return;
  }
  std::error_code error;
  const std::uint64_t size = old.regular_file(error).bytes;
  storage::check_file(error, "read", replacement.name);

  const auto copy_between = [&](std::uint64_t begin, std::uint64_t end) {
    constexpr std::uint64_t piece_bytes = 1U << 20U;
    for (; begin < end; begin += piece_bytes) {
      const std::string piece = old.read(begin, std::min(piece_bytes, end - begin), error);
      storage::check_file(error, "read", replacement.name);

      // Zeros stay a hole, as they may have been. The last piece is written, since it sets the file's size.
      if (piece.find_first_not_of('\0') != std::string::npos || begin + piece.size() == size) {
        storage::check_file(replacement.descriptor.write_at(begin, piece), "write", replacement.name);
      }
    }
  };
  std::uint64_t done = 0;
  for (const FileRange<const void>& range : ranges) {
    copy_between(done, std::min(range.offset, size));
    done = range.offset + range.bytes;
  }
  copy_between(done, size);
}

}  // namespace

void read_to_device(Runtime& runtime, const std::filesystem::path& path,
                    std::span<const FileRange<void>> ranges, StorageRoute route, StreamRef stream) {
  const auto descriptor = platform::Descriptor::for_reading(path);
  const storage::OpenFile file{descriptor, text_of(path), route};
  std::error_code error;
  const std::uint64_t size = descriptor.regular_file(error).bytes;
  storage::check_file(error, "read", file.name);
  for (const FileRange<void>& range : ranges) {
    if (end_of(range, file.name) > size && range.bytes > 0) {
      fail(ErrorCode::invalid_argument, "cannot read {} bytes at the offset {} of {}, which has only {}",
           range.bytes, range.offset, file.name, size);
    }
  }
  storage::read_ranges(ops::Call(runtime, stream, "read_to_device"), file, ranges);
}

void write_from_device(Runtime& runtime, const std::filesystem::path& path,
                       std::span<const FileRange<const void>> ranges, const FileWriteOptions& options,
                       StreamRef stream) {
  const std::string name = text_of(path);
  const std::vector ordered = in_file_order(ranges, name);
  const auto write = [&](const platform::Descriptor& descriptor) {
    const storage::OpenFile file{descriptor, name, options.route};
    storage::check_file(descriptor.open_error(), "write", name);
    if (!options.truncate) {
      keep_other_bytes(path, ordered, file);
    }
    storage::write_ranges(ops::Call(runtime, stream, "write_from_device"), file, ordered);
    return std::error_code();
  };
  storage::check_file(platform::replace_named_file(path, write), "write", name);
}

}  // namespace kiln
