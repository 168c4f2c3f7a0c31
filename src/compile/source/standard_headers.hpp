// The headers that are not the user's. NVRTC comes with none, so kiln has the standard ones itself.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace kiln::compile {

/// Turns "cccl/cub/cub.cuh" into "cub/cub.cuh". From CUDA 13 on, CCCL's headers have both names.
std::string_view usual_name_of(std::string_view header);

/// Returns the file of kiln's that stands in for a header such as "cstdint" or "vector", if there is one.
std::optional<std::string> standard_file_for(std::string_view header);

/// Says whether a header that kiln has an empty file for belongs to another operating system or package. A
/// `__has_include` does not find that file.
bool is_absent_under_nvcc(std::string_view header);

/// For a file that `standard_file_for` gives in place of a package's headers, returns the prefixes of that
/// package's macros, with spaces between them.
std::string_view macros_missing_from(std::string_view file);

/// Returns the text of a file that `standard_file_for` names, or of one that such a file includes in quotes.
std::string standard_text(std::string_view file);

/// Says whether a header is one of a library such as cuBLAS or NCCL.
bool is_library_header(std::string_view header);

/// Says whether a header is named like one of the toolkit's. Only such names are left to the toolkit's
/// directory, because in a conda environment it holds every other package's headers too.
bool is_toolkit_header(std::string_view header);

/// Returns the headers in memory, by name, that supply the toolkit's own headers with standard ones and
/// repair old releases of CCCL. NVRTC prefers a header in memory to any file, even to one beside the
/// includer. `add_standard_file` must put a file of standard/ into the source tree and return its name there.
std::map<std::string, std::string> forwarding_headers_for_toolkit(
    const std::function<std::string(const std::string&)>& add_standard_file);

}  // namespace kiln::compile
