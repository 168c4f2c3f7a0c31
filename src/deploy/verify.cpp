#include "deploy/verify.hpp"

#include <algorithm>

#include "cache/entry.hpp"
#include "compile/output/cubin.hpp"
#include "compile/output/ptx.hpp"
#include "jit/binary_record.hpp"
#include "platform/files.hpp"

namespace kiln::deploy {

std::optional<std::string> fault_of_entry(const std::filesystem::path& root, const cache::Key& key) {
  std::error_code error;
  const auto payload = cache::decode_entry(key, platform::read_file(root / key.path(), error));
  if (error) {
    // An entry that was evicted a moment ago is not at fault.
    return error == std::errc::no_such_file_or_directory
               ? std::nullopt
               : std::optional("it cannot be read: " + error.message());
  }
  const auto record = payload ? detail::decode_record(key, *payload) : std::nullopt;
  if (!record) {
    return "it is damaged, or is filed under another entry's name";
  }

  // What was fetched has its signature checked at each use.
  if (record->provenance.is_object() || key.target_directory.target == cache::remote_folder) {
    return std::nullopt;
  }

  const Binary& binary = record->binary;
  std::vector<std::string> symbols;
  if (key.target_directory.target.starts_with("compute_")) {
    std::ranges::transform(compile::read_ptx_kernels(binary.image), std::back_inserter(symbols),
                           &KernelInfo::symbol);
  } else if (const auto kernels = compile::read_cubin_kernels(binary.image)) {
    symbols = {kernels->begin(), kernels->end()};
  } else {
    return "its cubin is malformed";
  }

  for (const KernelInfo& kernel : binary.kernels) {
    if (std::ranges::count(symbols, kernel.symbol) == 0) {
      return "its binary lacks the kernel " + kernel.name;
    }
  }
  return std::nullopt;
}

}  // namespace kiln::deploy
