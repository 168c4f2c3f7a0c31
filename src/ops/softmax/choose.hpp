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
  return {options, plan_any_width(rows, gpu)};
}

}  // namespace kiln::ops
