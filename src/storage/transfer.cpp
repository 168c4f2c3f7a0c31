#include "storage/transfer.hpp"

#include <algorithm>
#include <atomic>
#include <list>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include <kiln/memory.hpp>

#include "core/fail.hpp"
#include "core/mutex.hpp"
#include "core/parallel.hpp"
#include "cuda/cufile.hpp"
#include "cuda/library_search.hpp"
#include "runtime/access.hpp"

namespace kiln::storage {
namespace {

// One thread copies from the page cache at a fraction of the rate at which a GPU takes pinned memory.
constexpr std::size_t most_lanes = 12;

/// A lane moves one part at a time. While one waits for its copy, the others use the file.
struct Lane {
  explicit Lane(Runtime& runtime) : stream(runtime), buffer(runtime, part_bytes, stream) {}

  [[nodiscard]] std::span<char> bytes(std::size_t count) const {
    return {static_cast<char*>(buffer.data()), count};
  }

  Stream stream;
  PinnedBuffer buffer;
};

/// Holds a runtime's lanes between transfers, because pinning memory is slower than filling it. Thread-safe.
class IdleLanes {
 public:
  explicit IdleLanes(const ops::Call& /*call*/) {}

  std::list<Lane> take(const ops::Call& call, std::size_t count) {
    std::list<Lane> lanes;
    {
      const std::scoped_lock lock(mutex_);
      std::list<Lane>& idle = by_context_[call.context_id()];
      lanes.splice(lanes.end(), idle, idle.begin(),
                   std::next(idle.begin(), static_cast<std::ptrdiff_t>(std::min(count, idle.size()))));
    }
    while (lanes.size() < count) {
      lanes.emplace_back(call.runtime());
    }
    return lanes;
  }

  void give_back(const ops::Call& call, std::list<Lane> lanes) {
    const std::scoped_lock lock(mutex_);
    std::list<Lane>& idle = by_context_[call.context_id()];
    if (idle.size() + lanes.size() <= most_lanes) {
      idle.splice(idle.end(), lanes);
    }
  }

 private:
  Mutex mutex_;
  std::map<std::uint64_t, std::list<Lane>> by_context_;
};

/// Cuts the ranges into parts, and calls `move(lane, part)` for each, on a thread for each lane.
template <class Void, class Move>
void move_in_lanes(const ops::Call& call, std::span<const FileRange<Void>> ranges, Move move) {
  using Byte = std::conditional_t<std::is_const_v<Void>, const char, char>;
  std::vector<FileRange<Void>> parts;
  for (const FileRange<Void>& range : ranges) {
    for (std::size_t done = 0; done < range.bytes; done += part_bytes) {
      parts.push_back({range.offset + done, static_cast<Byte*>(range.data) + done,
                       std::min(part_bytes, range.bytes - done)});
    }
  }

  auto& idle = call.state<IdleLanes>();
  std::list<Lane> lanes = idle.take(
      call,
      std::min(parts.size(), std::clamp<std::size_t>(std::thread::hardware_concurrency(), 2, most_lanes)));
  const std::vector<std::reference_wrapper<const Lane>> each(lanes.begin(), lanes.end());
  std::atomic<std::size_t> next = 0;
  leftovers_of(each, static_cast<int>(each.size()), [&](const Lane& lane) {
    try {
      for (std::size_t part = next++; part < parts.size(); part = next++) {
        move(lane, parts[part]);
      }
      return true;
    } catch (...) {
      next = parts.size();
      throw;
    }
  });
  idle.give_back(call, std::move(lanes));
}

/// A runtime opens cuFile when it first takes the direct route.
struct OpenedCuFile : cuda::CuFile {
  explicit OpenedCuFile(const ops::Call& call)
      : CuFile(cuda::find_cufile(settings_of(call).cufile, settings_of(call).nvrtc)) {}

  static const detail::Settings& settings_of(const ops::Call& call) {
    return detail::Access::state(call.runtime())->settings();
  }
};

/// Returns the file as cuFile has it, or null for the buffered route.
std::unique_ptr<cuda::CuFile::File> open_direct(const ops::Call& call, const OpenFile& file, bool writes) {
  const bool is_required = file.route == StorageRoute::direct;
  if (!is_required && (file.route == StorageRoute::buffered || !cuda::CuFile::has_driver())) {
    return nullptr;
  }
  try {
    return std::make_unique<cuda::CuFile::File>(call.state<OpenedCuFile>(),
                                                file.descriptor.unbuffered(writes), file.name);
  } catch (const Error&) {
    if (is_required) {
      throw;
    }
    return nullptr;
  }
}

/// Checks the memory of the ranges, and waits for the work before them.
template <class Void>
void prepare(const ops::Call& call, std::span<const FileRange<Void>> ranges) {
  call.refuse_capture();
  for (const FileRange<Void>& range : ranges) {
    if (range.bytes > 0) {
      call.require_on_gpu("a range", range.data);
    }
  }
  detail::ContextScope(detail::Access::state(call.runtime())->gpus(), call.stream()).synchronize();
}

}  // namespace

void check_file(std::error_code error, std::string_view verb, std::string_view name) {
  if (error) {
    fail(ErrorCode::system_failed, "cannot {} {}: {}", verb, name, error.message());
  }
}

void read_ranges(const ops::Call& call, const OpenFile& file, std::span<const FileRange<void>> ranges) {
  prepare(call, ranges);
  if (const auto direct = open_direct(call, file, false)) {
    for (const FileRange<void>& range : ranges) {
      direct->read(range.offset, range.data, range.bytes);
    }
    return;
  }

  move_in_lanes(call, ranges, [&](const Lane& lane, const FileRange<void>& part) {
    std::error_code error;
    const std::size_t count = file.descriptor.read_into(part.offset, lane.bytes(part.bytes), error);
    check_file(error, "read", file.name);
    if (count != part.bytes) {
      fail(ErrorCode::system_failed, "cannot read {}: it has been cut short, and ends before byte {}",
           file.name, part.offset + part.bytes);
    }
    copy(call.runtime(), part.data, lane.buffer.data(), part.bytes, lane.stream);
    lane.stream.synchronize();
  });
}

void write_ranges(const ops::Call& call, const OpenFile& file,
                  std::span<const FileRange<const void>> ranges) {
  prepare(call, ranges);
  if (const auto direct = open_direct(call, file, true)) {
    for (const FileRange<const void>& range : ranges) {
      direct->write(range.offset, range.data, range.bytes);
    }
    return;
  }

  move_in_lanes(call, ranges, [&](const Lane& lane, const FileRange<const void>& part) {
    copy(call.runtime(), lane.buffer.data(), part.data, part.bytes, lane.stream);
    lane.stream.synchronize();
    check_file(file.descriptor.write_at(part.offset, {lane.bytes(part.bytes).data(), part.bytes}), "write",
               file.name);
  });
}

}  // namespace kiln::storage
