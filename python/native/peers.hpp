// Pools of peer memory, and the neighbours that exchange halos.
#pragma once

#include "keywords.hpp"

namespace kiln::python {

/// Returns the pool and its handle.
Object make_peer_pool(Keywords& given);
Object connect_peer_pool(Keywords& given);
Object allocate_in_peer_pool(Keywords& given);
Object reset_peer_pool(Keywords& given);
Object address_in_peer_pool(Keywords& given);

Object make_nccl_id(Keywords& given);
Object pool_bytes_of_neighbours(Keywords& given);

/// Returns the neighbours, and the address by which operations take them.
Object make_neighbours(Keywords& given);
Object choose_neighbours(Keywords& given);
Object check_neighbours(Keywords& given);

/// Raises unless `make_neighbours` has returned this address, and those neighbours still exist.
void check_are_neighbours(const void* address);

}  // namespace kiln::python
