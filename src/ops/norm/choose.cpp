#include "ops/norm/choose.hpp"

#include "core/format.hpp"

namespace kiln::ops {

std::string_view device_name(Norm kind) {
  return kind == Norm::layer ? "kiln::Norm::layer" : "kiln::Norm::rms";
}

Recipe NormVariant::recipe() const {
  return {"norm/forward.cu",
          formatted("kiln::norm_forward<{}, {}, {}, {}, {}, {}, {}, {}, {}, {}>", device_name(options.kind),
                    device_type(options.x), device_type(options.residual), device_type(options.parameters),
                    device_type(options.y), options.has_residual, options.has_weight, options.has_bias, cols,
                    plan.layout())};
}

NormVariant choose_norm(const NormOptions& options, std::int64_t cols, Alignment alignment) {
  const RowProblem row{0, cols, options.pack_size(), alignment};
  const RowPlan usual = plan_fixed_width(row, options.has_residual ? 2 : 1);

  // An unaligned 16-bit row is long on arithmetic, which more and smaller teams overlap better with their
  // loads: on an H100, 96% of the floor rate against 85%.
  constexpr std::int64_t small_team = 128;
  constexpr std::int64_t most_slots = 8;
  const bool is_skewed = usual.alignment == Alignment::elements && row.pack_size == 8;
  if (is_skewed && !options.has_residual && usual.threads > small_team &&
      row.packs() <= small_team * most_slots) {
    return {options, cols, row.plan(small_team, divide_up(row.packs(), small_team))};
  }
  return {options, cols, usual};
}

}  // namespace kiln::ops
