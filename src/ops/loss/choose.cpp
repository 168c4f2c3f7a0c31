#include "ops/loss/choose.hpp"

#include "core/format.hpp"
#include "loss/params.hpp"

namespace kiln::ops {

Recipe CrossEntropyVariant::recipe() const {
  return {"loss/cross_entropy.cu",
          outputs == LossOutputs::gradient
              ? formatted("kiln::cross_entropy_backward<{}, {}>", device_type(dtype), plan.layout())
              : formatted("kiln::cross_entropy<{}, {}, {}>", device_type(dtype), outputs == LossOutputs::both,
                          plan.layout())};
}

CrossEntropyVariant choose_cross_entropy(LossOutputs outputs, DType dtype, const RowProblem& rows,
                                         cuda::Capability gpu) {
  if (outputs == LossOutputs::both) {
    return {outputs, dtype, plan_any_width(rows, gpu)};
  }
  return {outputs, dtype, outputs == LossOutputs::loss ? plan_one_pass(rows) : plan_element_wise(rows)};
}

Recipe FocalVariant::recipe() const {
  return {"loss/focal.cu", formatted("kiln::focal_loss<{}, {}, {}, {}, {}, {}>", device_type(options.dtype),
                                     options.outputs != LossOutputs::gradient,
                                     options.outputs != LossOutputs::loss, options.squared, pack_size, cols)};
}

std::int64_t FocalVariant::blocks(std::int64_t rows) const {
  return divide_up(rows * cols, std::int64_t{focal_threads} * focal_packs_per_thread * pack_size);
}

FocalVariant choose_focal(const FocalOptions& options, std::int64_t cols, Alignment alignment) {
  const int pack_size = pack_size_for({options.dtype});
  const bool packs = alignment == Alignment::packs && cols >= pack_size;
  return {options, static_cast<std::uint8_t>(packs ? pack_size : 1), static_cast<std::int32_t>(cols)};
}

Recipe FocalTotalVariant::recipe() const {
  return {"loss/focal.cu", formatted("kiln::focal_total<{}>", threads)};
}

}  // namespace kiln::ops
