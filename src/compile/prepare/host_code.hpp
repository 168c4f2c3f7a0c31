// Tells which declarations cannot be compiled for the device, and why.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "compile/prepare/name_uses.hpp"
#include "compile/prepare/standard_names.hpp"

namespace kiln::compile {

/// A declaration is host code if it launches a kernel, calls the CUDA runtime, throws, or uses a name that
/// the device lacks. The device lacks a name that nothing declares, or that only host code does.
class HostCode {
 public:
  /// These are the indices of the tokens that make a declaration host code, or npos.
  struct Verdict {
    std::size_t head = npos;  ///< outside a function's body
    std::size_t body = npos;
  };

  /// With `is_linked`, a function that is only declared may be defined in another source.
  HostCode(const TranslationUnit& unit, const Outline& outline, const NameUses& uses,
           const StandardNames& standard, bool is_linked);

  [[nodiscard]] bool is_linked() const { return is_linked_; }
  [[nodiscard]] const Verdict& verdict(std::size_t declaration) const { return verdicts_[declaration]; }

  /// Returns the indices of the declarations of a name, leaving out the members of the toolkit's classes.
  [[nodiscard]] const std::vector<std::size_t>& declarations_of(std::string_view name) const;

  /// Says whether a use cannot compile once host code is hidden.
  [[nodiscard]] bool needs_host_code(const NameUse& use) const;

  /// Says whether nothing declares the name that is used, not even a header that can be added.
  [[nodiscard]] bool is_undeclared(const NameUse& use) const;

  /// Says whether a function cannot keep its body.
  [[nodiscard]] bool loses_body(std::size_t index) const;

  /// Says whether a declaration is a variable in the host's memory.
  [[nodiscard]] bool is_host_variable(const Declaration& declaration) const;

 private:
  struct Name {
    std::vector<std::size_t> declarations;

    /// These count the declarations by availability.
    std::array<std::uint32_t, availabilities> outside_classes{};
    std::array<std::uint32_t, availabilities> members{};

    std::vector<std::pair<std::size_t, NameUse>> users;  ///< each with the index of its declaration
    std::pair<Availability, Availability> as_users_saw_it = {};

    [[nodiscard]] Availability availability(bool with_members) const;
  };

  void add_names(std::size_t index);
  void count(std::size_t index, int change);
  void examine(std::size_t index);
  [[nodiscard]] bool is_constructed(const Declaration& it) const;
  [[nodiscard]] bool is_evaluated_at_run_time(const NameUse& use) const;
  void condemn(std::size_t index, std::size_t token, bool is_in_body);
  [[nodiscard]] Availability availability_of(std::size_t index) const;

  const TranslationUnit& unit_;
  const Outline& outline_;
  const NameUses& uses_;
  const StandardNames& standard_;
  bool is_linked_;
  std::vector<Verdict> verdicts_;
  std::vector<bool> has_device_members_;
  std::unordered_map<std::string_view, Name> names_;
  std::unordered_set<std::string_view> names_of_objects_;  // of the constants that are constructed
  std::vector<std::string_view> changed_;                  // the names whose users must be looked at again
  std::vector<std::size_t> no_declarations_;
};

}  // namespace kiln::compile
