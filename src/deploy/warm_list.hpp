#pragma once

#include <map>
#include <string>
#include <vector>

#include <kiln/warm.hpp>

#include "deploy/destinations.hpp"
#include "ops/common/operation.hpp"
#include "runtime/program_state.hpp"

namespace kiln::deploy {

/// Collects kernels into the binaries that hold them, and then gets each binary into the cache.
class WarmList {
 public:
  /// Throws for an architecture that cannot be served.
  WarmList(detail::RuntimeState& runtime, WarmOptions options);

  /// The `kernels` of a program or, if there are none, all that are not templates.
  void add_program(detail::ProgramState& program, const std::vector<std::string>& kernels);

  /// Every kernel that an operation may choose for these problems.
  void add_operation(Runtime& runtime, const ops::Operation& operation, const ops::FieldLists& problems);

  /// Works on as many threads as the runtime may compile on.
  [[nodiscard]] WarmReport run() const;

 private:
  struct Task {
    detail::ProgramState* program;
    compile::Target target;
    std::vector<std::string> kernels;  ///< normalised; just "" for all that are not templates
    std::string name;
  };

  void add(detail::ProgramState& program, const compile::Target& target, const std::string& kernel,
           std::string name);
  [[nodiscard]] WarmResult perform(const Task& task) const;

  detail::RuntimeState& runtime_;
  WarmOptions options_;
  Destinations destinations_;
  std::vector<Task> tasks_;
  std::map<std::string, std::size_t> task_of_key_;
};

}  // namespace kiln::deploy
