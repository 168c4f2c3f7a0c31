// Reads a cubin's ELF tables. The driver is given a cubin without its size, and trusts every offset in
// it.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include <kiln/binary.hpp>

#include "cuda/versions.hpp"

namespace kiln::compile {

struct CubinSymbol {
  std::string_view name;
  bool is_kernel;
  bool is_variable;
  bool is_exported;  ///< visible to other objects, none of which may define it too
  std::size_t index;
  std::size_t section;
};

struct CubinKind {
  cuda::Capability capability;
  bool is_relocatable;  ///< it is an object for a link, and cannot be loaded as it is
};

/// Returns the functions and variables that a cubin defines. Returns nothing if the bytes are no cubin, or if
/// a table or section lies outside them.
std::optional<std::vector<CubinSymbol>> read_cubin_symbols(std::string_view cubin);

/// Returns the symbols of a cubin's kernels, or nothing if `read_cubin_symbols` refuses it.
std::optional<std::vector<std::string_view>> read_cubin_kernels(std::string_view cubin);

/// Returns nothing if `read_cubin_symbols` refuses the cubin.
std::optional<CubinKind> read_cubin_kind(std::string_view cubin);

/// Returns each kernel's symbol, parameter sizes, `max_threads`, registers and memory. NVIDIA does not
/// document where a cubin has them, so this serves only where there is no PTX.
std::vector<KernelInfo> describe_cubin_kernels(std::string_view cubin);

}  // namespace kiln::compile
