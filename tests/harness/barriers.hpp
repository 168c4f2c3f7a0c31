// Models `mbarrier`, named barriers and the loads of TMA.
//
// A load spoils its destination at once, and lands only when its barrier is waited for. A wait that nothing
// can end stops the kernel as a deadlock.
#pragma once

#include "harness/device/interface.hpp"

namespace harness {

extern const Barriers barriers;

/// Forgets the barriers of the block that has just ended.
void forget_barriers();

}  // namespace harness
