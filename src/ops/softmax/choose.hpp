#pragma once

#include "core/format.hpp"
#include "ops/common/row_plan.hpp"
#include "ops/common/shipped_kernels.hpp"

namespace kiln::ops {

struct SoftmaxOptions {
  Pass pass;
  DType dtype;
  bool masked;
  bool causal;

  /// Of the rows that the kernel keeps.
  [[nodiscard]] std::size_t column_bytes() const {
    return size_of(dtype) * (pass == Pass::backward ? 2 : 1) + (masked ? 1 : 0);
  }
};

struct SoftmaxVariant {
  SoftmaxOptions options;
  RowPlan plan;

  [[nodiscard]] Recipe recipe() const {
    const std::string type = device_type(options.dtype);
    return {"softmax/softmax.cu",
            options.pass == Pass::forward
                ? formatted("kiln::softmax_forward<{}, {}, {}, {}>", type, options.masked, options.causal,
                            plan.layout())
                : formatted("kiln::softmax_backward<{}, {}, {}>", type, options.causal, plan.layout())};
  }
};

inline SoftmaxVariant choose_softmax(const SoftmaxOptions& options, const RowProblem& rows,
                                     cuda::Capability gpu) {
  return {options, plan_any_width(rows, options.column_bytes(), gpu)};
}

}  // namespace kiln::ops
