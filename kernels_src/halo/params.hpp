// These are the parameters of the halo kernels. Host and device both compile this file.
#pragma once

namespace kiln {

// NOLINTBEGIN(modernize-avoid-c-arrays): the device has no std::array

enum : int { halo_threads = 256, halo_axes = 4 };

/// Says why a rank's exchanges have failed. Once one has, all later ones do.
enum class HaloFault : int { none, timeout, other_size, neighbour_failed };

/// Lies in each rank's device memory, where its neighbours can write. Exchanges use two slots in turn: a rank
/// can be only one exchange ahead of its neighbour, so it never overwrites what that still reads.
struct HaloMailbox {
  /// Holds, by slot and by the side that it came from, the number and the size of the latest exchange.
  unsigned long long notes[2][2];
  unsigned exchanges;  ///< is counted here, so that a graph can be replayed
  HaloFault fault;
};

/// Lies in the host's memory, where the host can see it without waiting for the GPU.
struct HaloProgress {
  unsigned started;
  unsigned finished;
  HaloFault fault;
};

/// Points to a halo, whose strides count units.
struct HaloView {
  void* data;
  long long strides[halo_axes];
};

struct HaloMoveParams {
  HaloView halos[2];  ///< the lower one and the upper one
  char* packed[2];    ///< their dense form in the first slot, or null for a side without a neighbour
  long long slot_bytes;
  unsigned sizes[halo_axes];
  unsigned units;  ///< of one halo
  int unit_bytes;
  const HaloMailbox* mailbox;
  HaloProgress* progress;
};

struct HaloMeetingParams {
  HaloMailbox* mailbox;
  HaloMailbox* neighbours[2];  ///< are null where there is none to wait for
  HaloProgress* progress;
  unsigned long long timeout_ns;
  unsigned bytes;
};

// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace kiln
