// An exchange is three kernels. The first packs the halos into the neighbours' memory, or for NCCL. The
// second meets the neighbours, and the third unpacks what they have sent.
//
// Only the second waits, with one thread and for a limited time. So ranks that share a GPU leave each other
// room to run, and a rank that never arrives does not hang the GPU.
#include "common/pack.cuh"
#include "halo/params.hpp"

namespace kiln {

template <class Unit, bool Receives>
__device__ inline void move_unit(const HaloMoveParams& params, unsigned index, int side) {
  const HaloView& halo = params.halos[side];
  auto* unit = static_cast<Unit*>(halo.data);
  unsigned rest = index;
#pragma unroll
  for (int axis = halo_axes - 1; axis >= 0; rest /= params.sizes[axis--]) {
    unit += rest % params.sizes[axis] * halo.strides[axis];
  }

  // By the time that a halo is unpacked, the meeting has counted its exchange.
  const unsigned slot = (params.mailbox->exchanges - (Receives ? 1 : 0)) % 2;
  const bool has_neighbour = params.packed[side] != nullptr;
  if (has_neighbour && params.mailbox->fault == HaloFault::none) {
    Unit* const packed = reinterpret_cast<Unit*>(params.packed[side] + slot * params.slot_bytes) + index;
    *(Receives ? unit : packed) = *(Receives ? packed : unit);
  } else if (Receives) {
#pragma unroll
    for (unsigned byte = 0; byte < sizeof(Unit); ++byte) {
      reinterpret_cast<u8*>(unit)[byte] = has_neighbour ? 0xff : 0;
    }
  }
}

/// Packs both halos, or unpacks them if it `Receives`. A thread has one unit of one side.
template <bool Receives>
__global__ void __launch_bounds__(halo_threads) move_halos(const __grid_constant__ HaloMoveParams params) {
  ptx::await_previous_kernel();
  const unsigned index = blockIdx.x / 2 * halo_threads + threadIdx.x;
  const int side = static_cast<int>(blockIdx.x % 2);
  if (!Receives && index == 0 && side == 0) {
    params.progress->started = params.mailbox->exchanges + 1;
  }
  if (index >= params.units) {
    return;
  }

  switch (params.unit_bytes) {
    case 16:
      return move_unit<Words<4>, Receives>(params, index, side);
    case 8:
      return move_unit<Words<2>, Receives>(params, index, side);
    case 4:
      return move_unit<unsigned, Receives>(params, index, side);
    case 2:
      return move_unit<unsigned short, Receives>(params, index, side);
    default:
      return move_unit<u8, Receives>(params, index, side);
  }
}

/// This note tells a neighbour that the rank has failed, so that a failure spreads without a wait at each
/// rank.
enum : u64 { note_of_failure = ~u64{0} };

/// Waits until a `note` has the number of the `expected` one.
__device__ inline HaloFault await_note(const u64* note, u64 expected, u64 deadline_ns) {
  for (;;) {
    const bool is_late = ptx::clock_ns() > deadline_ns;
    const u64 seen = ptx::read_from_peer(note);
    if (seen == note_of_failure) {
      return HaloFault::neighbour_failed;
    }
    if (seen >> 32 == expected >> 32) {
      return seen == expected ? HaloFault::none : HaloFault::other_size;
    }
    if (is_late) {
      return HaloFault::timeout;
    }
  }
}

template <int Threads>
__global__ void __launch_bounds__(Threads) meet_neighbours(const __grid_constant__ HaloMeetingParams params) {
  ptx::await_previous_kernel();
  HaloMailbox& own = *params.mailbox;
  const auto tell_neighbours = [&](unsigned slot, u64 note) {
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      if (params.neighbours[side] != nullptr) {
        ptx::publish_to_peer(&params.neighbours[side]->notes[slot][1 - side], note);
      }
    }
  };

  const unsigned slot = own.exchanges % 2;
  const u64 note = u64{own.exchanges + 1} << 32 | params.bytes;
  const u64 deadline_ns = ptx::clock_ns() + params.timeout_ns;

  // The host sets the fault if it has given up on NCCL.
  HaloFault fault = params.progress->fault;
  if (fault == HaloFault::none) {
    tell_neighbours(slot, note);
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      if (params.neighbours[side] != nullptr && fault == HaloFault::none) {
        fault = await_note(&own.notes[slot][side], note, deadline_ns);
      }
    }
    if (fault != HaloFault::none) {
      tell_neighbours(1 - slot, note_of_failure);
      params.progress->fault = fault;
    }
  }
  own.fault = fault;
  params.progress->finished = ++own.exchanges;
}

}  // namespace kiln
