// Keeps the declarations that device code can reach, and hides the others. docs/sources.md states the rules.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "compile/prepare/host_code.hpp"
#include "compile/prepare/token_edits.hpp"

namespace kiln::compile {

struct DeviceCode {
  /// These standard headers have names that are used and that nothing declares.
  std::set<std::string_view> missing_headers;

  /// For each name whose declaration was reached and yet hidden, this has a sentence that says why.
  std::map<std::string, std::string> reasons;

  /// A kernel launches another or calls the CUDA runtime, so the binary needs the device runtime.
  bool needs_device_runtime = false;
};

/// Hides all of a translation unit but its device code. `roots` are further words that count as reached.
DeviceCode keep_device_code(const TranslationUnit& unit, const Outline& outline, const NameUses& uses,
                            const HostCode& host, const std::vector<std::string_view>& roots,
                            TokenEdits& edits);

}  // namespace kiln::compile
