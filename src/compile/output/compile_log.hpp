// Reads errors, warnings and ptxas's report from the log of NVRTC or nvJitLink.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <kiln/binary.hpp>

namespace kiln::compile {

struct ErrorPlace {
  std::string file;
  int line;
};

/// Returns the place of the first error, if the log names one.
std::optional<ErrorPlace> first_error(std::string_view log);

/// Says whether the log complains of a name that `std` lacks.
bool lacks_library_name(std::string_view log);

/// NVRTC blames this file for an error in a name expression.
inline constexpr std::string_view name_expression_file = "__nv_name_map";

/// Fills in the registers and memory that ptxas reported for each kernel.
void add_resources(std::vector<KernelInfo>& kernels, std::string_view log);

/// Returns the log without ptxas's report.
std::string warnings_in(std::string_view log);

/// Says whether ptxas has serialised `wgmma` or ignored `setmaxnreg`. It reports that as mere information.
bool reports_lost_speed(std::string_view log);

}  // namespace kiln::compile
