// The names under which a remote cache stores things. They are a stored format. A reader can work out each of
// them, so the server needs no index and is never listed.
#pragma once

#include <string>
#include <vector>

#include "jit/compile_inputs.hpp"
#include "jit/gpu_target.hpp"

namespace kiln::detail {

/// Returns what stands for the GPU in the names that are not for one toolkit.
std::string kind_of(const GpuTarget& gpu_target);

/// Returns the names to ask for, the closest first: the one for this very toolkit, if there is a compiler,
/// and then one for each major version of CUDA that the GPU's driver loads. There are at most three.
std::vector<std::string> names_to_fetch(const std::string& request, const GpuTarget& gpu_target);

/// Returns the two names that a push writes: for this very toolkit, and for any other machine. There must be
/// a compiler.
std::vector<std::string> names_to_push(const std::string& request, const GpuTarget& gpu_target);

/// These return the names of the pack that has just these `requests`, in any order.
std::vector<std::string> pack_names_to_fetch(std::vector<std::string> requests, const GpuTarget& gpu_target);
std::string pack_name_to_push(std::vector<std::string> requests, const GpuTarget& gpu_target);

/// Returns the name, and the request, of the empty object that each push writes first. It shows that there
/// was one.
std::string marker_name();

/// Returns where a cache directory keeps the object that was fetched. That needs no libsodium.
cache::Key key_of_fetched(const CompileInputs& inputs, const GpuTarget& gpu_target);

}  // namespace kiln::detail
