#pragma once

#include <string>
#include <string_view>

namespace kiln::compile {

/// What to do about the errors in NVRTC's log, where they have a usual cause. Each line starts with a break.
std::string advice_for(std::string_view log, bool lacks_toolkit);

}  // namespace kiln::compile
