#pragma once

#include <cstdint>

#include <kiln/ops/rope.hpp>

#include "core/format.hpp"
#include "ops/common/row_plan.hpp"
#include "ops/common/shipped_kernels.hpp"
#include "rope/params.hpp"

namespace kiln::ops {

struct RopeOptions {
  std::int32_t width;
  std::int32_t rotated;
  Pass pass;
  DType dtype;
  DType table;
  Pairing pairing;
  bool cached;
  bool packed;
  std::uint16_t unused = 0;  ///< in place of padding, as variants are compared by their bytes
};

struct RopeVariant {
  RopeOptions options;
  std::int32_t pack_size;

  [[nodiscard]] Recipe recipe() const {
    return {"rope/rope.cu",
            formatted("kiln::rope<{}, {}, {}, {}, {}, {}, {}, {}, {}>", device_type(options.dtype),
                      device_type(options.table), options.cached, options.packed,
                      options.pairing == Pairing::interleaved, options.pass == Pass::backward, options.width,
                      options.rotated, pack_size)};
  }

  [[nodiscard]] LaunchConfig launch_config(const RopeParams& params) const {
    const std::int64_t threads = params.tokens * params.head_groups * divide_up(options.width / pack_size, 2);
    return {.grid = divide_up(threads, rope_threads), .block = rope_threads};
  }
};

inline RopeVariant choose_rope(const RopeOptions& options, Alignment alignment) {
  const int pack_size = pack_size_for({options.dtype});
  const bool packs =
      alignment == Alignment::packs && options.rotated / 2 % pack_size == 0 && options.width % pack_size == 0;
  return {options, packs ? pack_size : 1};
}

}  // namespace kiln::ops
