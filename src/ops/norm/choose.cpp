#include "ops/norm/choose.hpp"

#include <algorithm>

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

  // An unaligned 16-bit row is long on arithmetic. On an H100 it reaches 96% of the floor rate with a small
  // team, where the usual one has 85%, and with a large one 91% against 84% once the usual one runs short of
  // registers.
  constexpr std::int64_t small_team = 128;
  constexpr std::int64_t large_team = 512;
  std::int64_t threads = usual.threads;
  if (usual.alignment == Alignment::elements && row.pack_size == 8 && !options.has_residual) {
    if (row.packs() <= 8 * small_team) {
      threads = std::min(threads, small_team);
    } else if (usual.slots >= 12) {
      threads = large_team;
    }
  }
  return {options, cols,
          threads == usual.threads ? usual : row.plan(threads, divide_up(row.packs(), threads))};
}

}  // namespace kiln::ops
