#include "ops/loss/choose.hpp"

#include <algorithm>
#include <bit>

#include "core/format.hpp"
#include "loss/params.hpp"

namespace kiln::ops {

Recipe CrossEntropyVariant::recipe() const {
  const auto [outputs, dtype] = options;
  return {"loss/cross_entropy.cu",
          outputs == LossOutputs::gradient
              ? formatted("kiln::cross_entropy_backward<{}, {}>", device_type(dtype), plan.layout())
              : formatted("kiln::cross_entropy<{}, {}, {}>", device_type(dtype), outputs == LossOutputs::both,
                          plan.layout())};
}

CrossEntropyVariant choose_cross_entropy(const CrossEntropyOptions& options, const RowProblem& rows,
                                         cuda::Capability gpu) {
  if (options.outputs == LossOutputs::both) {
    return {options, plan_any_width(rows, size_of(options.dtype), gpu)};
  }
  return {options, options.outputs == LossOutputs::loss ? plan_one_pass(rows, gpu) : plan_element_wise(rows)};
}

Recipe FocalVariant::recipe() const {
  return {"loss/focal.cu",
          formatted("kiln::focal_loss<{}, {}, {}, {}, {}, {}, {}>", device_type(options.dtype),
                    options.outputs != LossOutputs::gradient, options.outputs != LossOutputs::loss,
                    options.squared, cols, pack_size, slots)};
}

std::int64_t FocalVariant::blocks(std::int64_t rows) const {
  return divide_up(rows * cols, std::int64_t{focal_threads} * slots * pack_size);
}

FocalVariant choose_focal(const FocalOptions& options, const RowProblem& rows) {
  constexpr int single_element_slots = 8;
  const bool is_small = rows.rows * rows.cols < least_large_focal_elements;
  if (rows.alignment != Alignment::packs || rows.cols < rows.pack_size) {
    return {rows.cols, options, 1, is_small ? 1 : single_element_slots};
  }

  // Longer packs spread the cost of their labels, but coalesce worse, above all in stores.
  const int longest =
      rows.pack_size * (options.outputs == LossOutputs::loss && size_of(options.dtype) == 2 ? 4 : 2);
  const int pack_size = is_small
                            ? rows.pack_size
                            : static_cast<int>(std::bit_floor(std::min<std::uint64_t>(longest, rows.cols)));
  return {rows.cols, options, static_cast<std::uint8_t>(pack_size), is_small ? 1 : 2 * longest / pack_size};
}

Recipe FocalTotalVariant::recipe() const {
  return {"loss/focal.cu", formatted("kiln::focal_total<{}>", threads)};
}

}  // namespace kiln::ops
