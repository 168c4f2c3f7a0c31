#include "ops/common/call_problem.hpp"

#include "ops/catalogue.hpp"

namespace kiln::ops {

manifest::Document CallProblem::describe() const {
  return {.ops = {Problem(find_operation(operation_)->fields, fields_(options_, width_)).entry(operation_)}};
}

}  // namespace kiln::ops
