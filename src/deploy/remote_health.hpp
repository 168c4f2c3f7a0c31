#pragma once

#include "deploy/finding.hpp"
#include "jit/remote_cache.hpp"

namespace kiln::deploy {

/// Asks the server for the object that every push writes. That tells a remote cache that is unreachable,
/// refused, empty or untrusted from one that works. It writes nothing.
Finding examine_remote(detail::RemoteCache& remote);

}  // namespace kiln::deploy
