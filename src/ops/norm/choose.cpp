#include "ops/norm/choose.hpp"

#include <algorithm>

#include "core/format.hpp"

namespace kiln::ops {

int NormOptions::pack_size() const {
  return max_access_bytes / static_cast<int>(std::max(size_of(x), size_of(y)));
}

Recipe NormVariant::recipe() const {
  return {"norm/forward.cu", formatted("kiln::norm_forward<kiln::Norm::{}, {}, {}, {}, {}, {}, {}>",
                                       options.kind == Norm::layer ? "layer" : "rms", device_type(options.x),
                                       device_type(options.parameters), device_type(options.y),
                                       options.has_weight, options.has_bias, plan.layout())};
}

NormVariant choose_norm(const NormOptions& options, std::int64_t cols, Alignment alignment,
                        cuda::Capability gpu) {
  const int pack_size = options.pack_size();
  return {options,
          plan_rows({cols, pack_size, cols % pack_size == 0 ? alignment : Alignment::elements}, gpu)};
}

}  // namespace kiln::ops
