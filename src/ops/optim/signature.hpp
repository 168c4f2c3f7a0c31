// The lists and options that each operation has. Checking a call and describing it to the catalogue both read
// this.
#pragma once

#include <span>
#include <string_view>

#include "ops/optim/choose.hpp"

namespace kiln::ops {

enum class Types : std::uint8_t { floats, floats_or_e5m2, i16 };

struct ListRole {
  int slot;
  std::string_view argument;
  std::string_view field;     ///< of a manifest
  std::string_view fallback;  ///< that field's default: "none" if the list is optional
  Use use;
  Types types = Types::floats;

  [[nodiscard]] bool is_optional() const { return fallback == "none"; }
  [[nodiscard]] bool takes(DType dtype) const;
  [[nodiscard]] std::string_view type_names() const;

  /// For a manifest, where an optional list is left out as "none".
  [[nodiscard]] std::string_view field_values() const;
};

struct OptionRole {
  Option option;
  std::string_view field;
  bool fallback;
  std::string_view meaning;
};

struct ListSignature {
  std::string_view name;
  std::string_view summary;
  std::vector<ListRole> lists = {};
  std::vector<OptionRole> options = {};
};

const ListSignature& signature_of(ListOp op);

/// That of `cast`, under another name.
const ListSignature& flatten_signature();

/// Settles how an optimizer uses its params, given its other lists. Returns what is wrong with them, or "".
std::string_view settle_precision(ListOptions& options);

}  // namespace kiln::ops
