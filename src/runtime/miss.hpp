#pragma once

#include <string>

#include "runtime/purpose.hpp"
#include "runtime/stock.hpp"

namespace kiln::detail {

/// What was asked for, any fault of the caches, how their nearest entry differs, and the command that adds
/// it. It searches the caches for up to a second.
std::string explain_miss(const Stock& stock, const Settings& settings, const Blueprint& blueprint,
                         const Destination& destination, const Purpose& purpose);

}  // namespace kiln::detail
