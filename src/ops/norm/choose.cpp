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
  return {options, cols,
          plan_fixed_width({0, cols, options.pack_size(), alignment}, options.has_residual ? 2 : 1)};
}

}  // namespace kiln::ops
