// Takes a binary that another compiler made in place of a source.
#pragma once

#include <optional>

#include <kiln/binary.hpp>

#include "compile/job.hpp"

namespace kiln::compile {

/// Returns the binary for a job whose source is an image that can be loaded as it is, and nothing if the
/// image must be linked first. Throws if it is damaged, or has nothing for the job's target.
std::optional<Binary> take_loadable_image(const Job& job);

/// Throws unless an image can be linked for the target. nvJitLink would leave out any other without a word.
void require_linkable(const Object& image, const Target& target);

}  // namespace kiln::compile
