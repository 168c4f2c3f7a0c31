#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace kiln::remote {

/// Returns the text of a file with keys or credentials. An error names the `setting` and never the path,
/// since people put the secret itself there by mistake.
std::string read_secret_file(const std::filesystem::path& file, std::string_view setting);

}  // namespace kiln::remote
